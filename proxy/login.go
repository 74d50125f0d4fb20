package proxy

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"crypto/subtle"
	"crypto/x509"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"time"

	"sluice/audit"
	"sluice/config"
	"sluice/rewrite"
)

// maxName is how much of the name in a refused login is recorded.
const maxName = 128

var errThrottled = rewrite.Refusef(rewrite.BadLogin, "too many failed logins from this address; try again in a few seconds")

// logIn checks a client's claim to be a user. knows tells whether it knows a password.
func (c *client) logIn(ctx context.Context, name string, knows func(password string) bool) (s *session, err error) {
	g, backend := c.listener.target.gateway.current.Load(), c.listener.target.Backend.Backend
	user, was := g.config.Users[name], c.identity.Load()
	c.introduced = true
	method, err := g.authenticate(ctx, c, user, knows)
	// HTTP logs in for each request. A connection that goes on as it was is no news.
	again := method != "" && was != nil && was.login.Name == name && c.listener.protocol == config.ClickHouseHTTP
	if name = name[:min(len(name), maxName)]; err != nil {
		err = fmt.Errorf("cannot check the password of user %s: %w", name, err)
	} else if !again {
		c.StepAside()
		err = g.throttle.await(ctx, c.RemoteAddr(), name, method != "")
	}
	judged := err == nil
	switch t := g.targetLike(backend); {
	case err != nil:
	case method == "":
		err = rewrite.Refusef(rewrite.BadLogin, "access denied for user %q: wrong password, or no such user", name)
	case t == nil:
		err = fmt.Errorf("backend %s has been removed", backend.Name)
	default:
		s, err = t.newSession(ctx, user, c.RemoteAddr())
	}
	if err == nil {
		c.Ration(nil, 0)
		s.origin = c
		s.address = c.lastAddress()
		s.publish()
		_, err = s.refresh(ctx) // a reload that came meanwhile could not see this session
	}
	if err == nil && again {
		return s, nil
	}
	if g.recordLogin(c, name, method, judged, err); err != nil {
		return nil, err
	}
	return s, nil
}

// recordLogin notes an attempt. One whose password was never judged costs a stranger nothing,
// so past a pace those share lines: a log that fills up would stop all audited statements.
func (g *Gateway) recordLogin(c *client, name, method string, judged bool, failure error) {
	e := &audit.Entry{Event: audit.Login, User: name, Address: c.RemoteAddr(), Session: c.id, Backend: c.listener.target.Name, Method: method, Outcome: audit.OK}
	if failure != nil {
		e.Method, e.Outcome, e.Reason = "", audit.Refused, fmt.Sprintf("%.2000s", failure.Error())
	}
	g.metrics.logins.WithLabelValues(e.Backend, string(e.Outcome)).Inc()
	if !judged {
		if e.Count = g.throttle.tally(e.Address, time.Now()); e.Count == 0 {
			return
		}
	}
	if failure != nil {
		g.log.Warn("login refused", "client", e.Address, "backend", e.Backend, "reason", e.Reason)
	}
	g.audit.Write(e)
}

// lastAddress is that of the server that an earlier login on the connection has led to.
func (c *client) lastAddress() string {
	if was := c.identity.Load(); was != nil {
		return was.address
	}
	return ""
}

// authenticate returns how a client has shown that it is the user, or nothing if it has not.
func (g *Gateway) authenticate(ctx context.Context, c *client, user *config.User, knows func(string) bool) (method string, err error) {
	if user != nil && user.Certificate != "" && hasName(c.PeerCertificate(), user.Certificate) {
		return "certificate", nil
	}
	if user == nil || user.Password == nil {
		knows(rand.Text()) // so that a wrong name takes as long as a wrong password
		return "", nil
	}
	password, err := g.store.Text(ctx, *user.Password)
	if err != nil || !knows(password) {
		return "", err
	}
	return "password", nil
}

// hasName reports whether a certificate is valid now, and has a name as its common name or as an alternative one.
func hasName(c *x509.Certificate, name string) bool {
	return c != nil && time.Now().Before(c.NotAfter) && (c.Subject.CommonName == name || slices.Contains(c.EmailAddresses, name) ||
		slices.ContainsFunc(c.DNSNames, func(host string) bool { return strings.EqualFold(host, name) }) ||
		slices.ContainsFunc(c.URIs, func(u *url.URL) bool { return u.String() == name }))
}

func (t *target) newSession(ctx context.Context, user *config.User, peer string) (*session, error) {
	refs := t.AccountOf(user)
	if refs == nil {
		return nil, rewrite.Refusef(rewrite.BadLogin, "user %s has no account on backend %s; name the user, or a role of theirs, under its accounts", user.Name, t.Name)
	}
	account, err := t.gateway.store.Account(ctx, refs)
	if err != nil {
		return nil, fmt.Errorf("cannot get the account of user %s on backend %s: %w", user.Name, t.Name, err)
	}
	return &session{target: t, login: user, user: user, account: account, peer: peer}, nil
}

// equals returns the test of a password that a client sent in the clear.
func equals(given string) func(string) bool {
	return func(password string) bool {
		a, b := sha256.Sum256([]byte(given)), sha256.Sum256([]byte(password))
		return subtle.ConstantTimeCompare(a[:], b[:]) == 1
	}
}

// accountRefused tells a fault in the configuration from a client's wrong password.
func (s *session) accountRefused(reason string) error {
	return fmt.Errorf("backend %s refused the account that is configured for user %s: %s", s.Name, s.user.Name, reason)
}
