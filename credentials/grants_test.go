package credentials

import (
	"net/url"
	"path"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"sluice/config"
)

var loader = &config.User{Name: "loader", Roles: []string{"loaders"}}

func store(name, endpoint string, read ...string) *config.Credential {
	return &config.Credential{Name: name, Type: config.S3, Endpoint: endpoint, Grants: []config.Grant{{To: []string{"loaders"}, Read: read}}}
}

func TestForURL(t *testing.T) {
	grants := Grants{store("deep", "https://oss-cn-beijing.aliyuncs.com", "test/in/deep/"), store("lake", "https://oss-cn-beijing.aliyuncs.com", "test/in", "test/out/", "both/"),
		store("local", "http://minio:9000", "own/", "both/")}
	for text, want := range map[string]string{
		"http://TEST.oss-cn-beijing.aliyuncs.com:80/in/a b.csv":    "lake https://test.oss-cn-beijing.aliyuncs.com/in/a%20b.csv",
		"https://oss-cn-beijing.aliyuncs.com/test/%69n/a%253A?":    "no grant covers it",
		"https://oss-cn-beijing.aliyuncs.com/test/%69n/a%253A":     "lake https://oss-cn-beijing.aliyuncs.com/test/in/a%253A",
		"oss://test/in/deep/{1..9}?.csv":                           "deep https://test.oss-cn-beijing.aliyuncs.com/in/deep/{1..9}%3F.csv",
		"s3://test/{in,out}/*":                                     "lake https://test.oss-cn-beijing.aliyuncs.com/{in,out}/*",
		"s3://test/in/a.zip :: *.csv":                              "lake https://test.oss-cn-beijing.aliyuncs.com/in/a.zip::*.csv",
		"https://own.minio:9000/a?versionId=3.x":                   "local http://minio:9000/own/a?versionId=3.x",
		"s3://both/a":                                              "both lake and local have that bucket",
		"s3://test/inner/a":                                        "user loader may not read s3://test/inner/a: no grant covers it",
		"s3://test/{in}/a":                                         "no grant covers it",
		"s3://test/in/{a":                                          "braces do not pair up",
		"s3://test/in/" + strings.Repeat("{a,b}", 30):              "too many names",
		"s3://t*/in/a":                                             "does not name one bucket",
		"https://oss-cn-beijing.aliyuncs.com.evil.test/test/in/a":  "no credential names its host",
		"https://me:hunter2@minio:9000/own/a?X-Amz-Signature=mine": "https://[HIDDEN]@minio:9000/own/a?[HIDDEN]: no credential",
		"file:///test/in/a":                                        "does not start with",
	} {
		if use, err := grants.ForURL(loader, text, Read); err != nil {
			require.ErrorContains(t, err, want, text)
		} else {
			require.Equal(t, want, use.Credential+" "+use.Location, text)
			require.NoError(t, grants.Allow(loader, use, Read))
			require.Error(t, grants.Allow(loader, use, Write))
			require.Error(t, grants.Allow(&config.User{Name: "ana"}, use, Read))
		}
	}
}

var list = regexp.MustCompile(`\{([^{}]*)\}`)

// reachable is an independent model of the names that ClickHouse may ask a store for, given a path.
func reachable(name string) []string {
	if at := list.FindStringSubmatchIndex(name); at != nil {
		var names []string
		for _, choice := range append(strings.Split(name[at[2]:at[3]], ","), "") {
			if choice != "" || strings.Contains(name[at[2]:at[3]]+",", ",,") || name[at[2]] == ',' {
				names = append(names, reachable(name[:at[0]]+choice+name[at[1]:])...)
			}
		}
		return names
	}
	return []string{strings.NewReplacer("*", "x", "?", "x").Replace(name)} // wildcards match only names that the store lists
}

func TestNoLocationOutsideAGrantGetsAKey(t *testing.T) {
	grants := Grants{store("lake", "https://s3.example.test", "test/in/", "test/out")}
	starts := []string{"s3://test/", "oss://test/", "https://s3.example.test/test/", "http://test.s3.example.test/", "https://s3.example.test/", "s3://", "https://"}
	pieces := []string{"in", "out", "/", "/", "ner", "test", ".", "..", "%2e", "%2E", "%2f", "%25", "%7B", "%7D", "*", "?", "{", "}", ",", "{in,out}", "{.,a}", "{,/}", "#", "@", "::", "\\", " "}
	granted := 0
	rapid.Check(t, func(t *rapid.T) {
		for range 50 {
			text := rapid.SampledFrom(starts).Draw(t, "start") + rapid.SampledFrom([]string{"", "in/", "out"}).Draw(t, "folder") +
				strings.Join(rapid.SliceOfN(rapid.SampledFrom(pieces), 0, 7).Draw(t, "pieces"), "")
			use, err := grants.ForURL(loader, text, Read)
			if err != nil {
				require.ErrorContains(t, err, "user loader may not read ")
				continue
			}
			granted++
			sent, err := url.Parse(use.Location)
			require.NoError(t, err)
			require.Equal(t, "https", sent.Scheme)
			require.Empty(t, sent.RawQuery+sent.Fragment+sent.User.String())
			require.Contains(t, []string{"s3.example.test", "test.s3.example.test"}, sent.Host)
			bucket := strings.TrimSuffix(strings.TrimSuffix(sent.Host, "s3.example.test"), ".")
			for _, name := range reachable(sent.Path) {
				archive, _, _ := strings.Cut(name, "::")
				for _, object := range []string{name, archive} {
					require.Regexp(t, `^/test/(in|out)(/|$)`, path.Clean("/"+bucket+object), "%s was sent as %s", text, use.Location)
				}
			}
		}
	})
	require.Greater(t, granted, 200, "the generator must often stay inside")
}

func FuzzForURL(f *testing.F) {
	f.Add("https://test.s3.example.test/in/{a,b}%20*.zip :: x?versionId=1")
	grants := Grants{store("lake", "https://s3.example.test", "test/in/")}
	f.Fuzz(func(t *testing.T, text string) {
		if use, err := grants.ForURL(loader, text, Read); err == nil {
			require.Regexp(t, `^https://(test\.s3\.example\.test|s3\.example\.test/test)/(in|i?\{)`, use.Location)
		}
	})
}
