package tunnel

import (
	"crypto/hmac"
	"crypto/sha1"
	"crypto/sha256"
	"encoding/base64"
	"hash"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"
)

// Keys open MaxCompute. Token is set for those that STS issued.
type Keys struct{ ID, Secret, Token string }

// sign dates and signs a request that has no body: by version 4 if there is a region, else by
// version 2. The resource is the request's path without the endpoint's own.
func (k Keys) sign(method, resource string, query url.Values, header http.Header, region string, now time.Time) {
	now = now.UTC()
	header.Set("Date", now.Format(http.TimeFormat))
	id, key := k.ID, []byte(k.Secret)
	if region != "" {
		key = []byte("aliyun_v4" + k.Secret)
		for _, scope := range []string{now.Format("20060102"), region, "odps", "aliyun_v4_request"} {
			id, key = id+"/"+scope, mac(sha256.New, key, scope)
		}
	}
	signature := mac(sha1.New, key, textToSign(method, resource, query, header))
	header.Set("Authorization", "ODPS "+id+":"+base64.StdEncoding.EncodeToString(signature))
	if k.Token != "" {
		header.Set("Authorization-Sts-Token", k.Token)
	}
}

func textToSign(method, resource string, query url.Values, header http.Header) string {
	lines := []string{method, "", "", header.Get("Date")} // no Content-MD5, and no Content-Type
	signed := map[string]string{}
	for name := range header {
		if name := strings.ToLower(name); strings.HasPrefix(name, "x-odps-") {
			signed[name] = header.Get(name)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(signed)) {
		lines = append(lines, name+":"+signed[name])
	}
	separator := "?"
	for _, name := range slices.Sorted(maps.Keys(query)) {
		resource, separator = resource+separator+name, "&"
		if value := query.Get(name); value != "" {
			resource += "=" + value
		}
	}
	return strings.Join(append(lines, resource), "\n")
}

func mac(function func() hash.Hash, key []byte, text string) []byte {
	h := hmac.New(function, key)
	h.Write([]byte(text))
	return h.Sum(nil)
}
