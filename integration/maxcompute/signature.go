package maxcompute

import (
	"crypto/hmac"
	"crypto/sha1"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"
)

// Region is the one that version 4 signatures must name.
const Region = "cn-shanghai"

// A Key opens the server. With a Token, requests must carry that too.
type Key struct{ ID, Secret, Token string }

// Fields returns it as Vault holds it.
func (k Key) Fields() map[string]string {
	return map[string]string{"access_key": k.ID, "secret_key": k.Secret, "security_token": k.Token}
}

func (s *Server) authenticate(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		scope, _, _ := strings.Cut(strings.TrimPrefix(r.Header.Get("Authorization"), "ODPS "), ":")
		id, _, v4 := strings.Cut(scope, "/")
		s.mu.Lock()
		key, known := s.keys[id]
		s.mu.Unlock()
		date, err := http.ParseTime(r.Header.Get("Date"))
		token := r.Header.Get("Authorization-Sts-Token")
		switch {
		case err != nil || time.Since(date).Abs() > 15*time.Minute:
			refuse(w, r, http.StatusForbidden, "RequestTimeTooSkewed", "The request's date is too far from the server's.")
		case !known || token != key.Token: // this quotes keys, so that tests can look for them
			refuse(w, r, http.StatusUnauthorized, "Unauthorized", fmt.Sprintf("Unknown key %s, or token %s.", id, token))
		case r.Header.Get("Authorization") != key.authorization(r, v4, date):
			refuse(w, r, http.StatusForbidden, "SignatureNotMatch", "The signature does not match.")
		default:
			s.mu.Lock()
			s.requests = append(s.requests, Request{id, resource(r), v4})
			s.mu.Unlock()
			next.ServeHTTP(w, r)
		}
	})
}

func (k Key) authorization(r *http.Request, v4 bool, date time.Time) string {
	var headers []string
	for name, values := range r.Header {
		if name = strings.ToLower(name); strings.HasPrefix(name, "x-odps-") {
			headers = append(headers, name+":"+values[0]+"\n")
		}
	}
	slices.Sort(headers)
	scope, secret := k.ID, []byte(k.Secret)
	if v4 {
		scope, secret = fmt.Sprintf("%s/%s/%s/odps/aliyun_v4_request", k.ID, date.Format("20060102"), Region), []byte("aliyun_v4"+k.Secret)
		for _, step := range strings.Split(scope, "/")[1:] {
			h := hmac.New(sha256.New, secret)
			h.Write([]byte(step))
			secret = h.Sum(nil)
		}
	}
	h := hmac.New(sha1.New, secret)
	fmt.Fprintf(h, "%s\n%s\n%s\n%s\n%s%s", r.Method, r.Header.Get("Content-Md5"), r.Header.Get("Content-Type"), r.Header.Get("Date"), strings.Join(headers, ""), resource(r))
	return "ODPS " + scope + ":" + base64.StdEncoding.EncodeToString(h.Sum(nil))
}

// resource is the path, and the decoded parameters in order.
func resource(r *http.Request) string {
	parameters := strings.Split(r.URL.Query().Encode(), "&")
	for i, parameter := range parameters {
		parameters[i], _ = url.QueryUnescape(strings.TrimSuffix(parameter, "="))
	}
	return r.URL.Path + "?" + strings.Join(parameters, "&")
}
