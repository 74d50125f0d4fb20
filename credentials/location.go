package credentials

import (
	"errors"
	"net/url"
	"regexp"
	"strings"
)

// A location is an object, a folder or a glob in a store.
type location struct {
	// path is bucket/key, decoded.
	path string
	// virtual says that the bucket goes in the host's name.
	virtual bool
	// version is ?versionId=..., or empty.
	version string
}

var (
	// cloudHost matches the stores that want, or require, the bucket in the host's name.
	cloudHost = regexp.MustCompile(`\.(amazonaws\.com(\.cn)?|aliyuncs\.com|myqcloud\.com|myhuaweicloud\.com)(:\d+)?$`)
	// virtualHost matches the hosts before which ClickHouse will recognise a bucket's name.
	virtualHost = regexp.MustCompile(`^(s3|s3express[-a-z0-9]+|cos|obs|oss|eos)[.-]`)

	bucketName   = regexp.MustCompile(`^[A-Za-z0-9][\w.-]{1,62}$`)
	versionQuery = regexp.MustCompile(`\?versionId=[\w.-]+$`)

	errOtherStore = errors.New("no credential names its host")
)

// parseLocation reads text as ClickHouse would, as a location at endpoint.
func parseLocation(text, endpoint string) (location, error) {
	l := location{version: versionQuery.FindString(text)}
	scheme, rest, _ := strings.Cut(strings.TrimSuffix(text, l.version), "://")
	authority, path, _ := strings.Cut(rest, "/")
	if !strings.Contains(path, "?") { // where ? is a wildcard, ClickHouse decodes nothing
		var err error
		if path, err = url.PathUnescape(path); err != nil {
			return l, errors.New("it has a % that starts no escape; write %25")
		}
	}
	_, host, _ := strings.Cut(endpoint, "://")
	host = canonicalHost(host)
	switch bucket, hosted := strings.CutSuffix(canonicalHost(authority), "."+host); {
	case strings.EqualFold(scheme, "s3"), strings.EqualFold(scheme, "oss"):
		l.path, l.virtual = authority+"/"+path, cloudHost.MatchString(host)
	case !strings.EqualFold(scheme, "http") && !strings.EqualFold(scheme, "https"):
		return l, errors.New("it does not start with https://, http://, s3:// or oss://")
	case canonicalHost(authority) == host:
		l.path = path
	case hosted:
		l.path, l.virtual = bucket+"/"+path, true
	default:
		return l, errOtherStore
	}
	bucket, key, _ := strings.Cut(l.path, "/")
	l.path, l.virtual = bucket+"/"+key, l.virtual && virtualHost.MatchString(host) && !strings.Contains(bucket, ".")
	switch _, inArchive, _ := strings.Cut(key, "::"); {
	case !bucketName.MatchString(bucket):
		return l, errors.New("it does not name one bucket")
	case strings.ContainsFunc(key, func(r rune) bool { return r < ' ' || r == '\\' || r == 0x7F }):
		return l, errors.New("it holds a backslash or a control character")
	case strings.ContainsAny(inArchive, "%#?"):
		return l, errors.New("the name inside an archive holds %, # or ?")
	case strings.Contains(rest, "#"):
		return l, errors.New("it holds a #, which would cut the name short; write %23")
	}
	return l, nil
}

func canonicalHost(host string) string {
	return strings.TrimSuffix(strings.TrimSuffix(strings.ToLower(host), ":443"), ":80")
}

// escapeKey escapes all that a URL cannot hold as it is, but for the marks of a
// glob. What follows :: is a name inside an archive, which is not decoded.
func escapeKey(key string) string {
	key, inner, isArchive := strings.Cut(key, "::")
	if isArchive {
		key, inner = strings.TrimRight(key, " "), "::"+strings.TrimLeft(inner, " ")
	}
	return globMarks.Replace((&url.URL{Path: "/" + key}).EscapedPath()) + inner
}

var globMarks = strings.NewReplacer("%2A", "*", "%7B", "{", "%7D", "}")

// url spells the location in the one way that Sluice ever sends it.
func (l location) url(endpoint string) string {
	if !l.virtual {
		return endpoint + escapeKey(l.path) + l.version
	}
	bucket, key, _ := strings.Cut(l.path, "/")
	return strings.Replace(endpoint, "://", "://"+bucket+".", 1) + escapeKey(key) + l.version
}
