package config

import (
	"errors"
	"regexp"
	"strings"
)

// A Source is where a secret is kept.
type Source string

// The sources, as the prefixes of references spell them.
const (
	Literal   Source = ""
	Env       Source = "env"
	File      Source = "file"
	FromVault Source = "vault"
)

// A Secret is a value, or a reference to one.
type Secret struct {
	Source Source
	// Path is the variable, file or Vault path, or the value itself.
	Path string
	// Field picks one of the values at a Vault path.
	Field string
}

// String returns the reference, and never a value.
func (s Secret) String() string {
	switch {
	case s.Source == Literal:
		return "a value in the configuration"
	case s.Field != "":
		return string(s.Source) + ":" + s.Path + "#" + s.Field
	}
	return string(s.Source) + ":" + s.Path
}

// interpolation is how other programs name a variable. Taken as it stands, it would be a password that anyone can guess.
var interpolation = regexp.MustCompile(`^\$\{\w+\}$`)

func parseSecret(text string) (Secret, error) {
	prefix, path, found := strings.Cut(text, ":")
	s := Secret{Source: Source(strings.ToLower(prefix)), Path: strings.TrimSpace(path)}
	switch {
	case text == "":
		return s, errors.New("is empty")
	case interpolation.MatchString(text):
		return s, errors.New("is not filled in from ${NAME}; write env:NAME")
	case !found || s.Source != Env && s.Source != File && s.Source != FromVault:
		return Secret{Path: text}, nil
	case s.Source == FromVault:
		s.Path, s.Field, _ = strings.Cut(s.Path, "#")
		s.Path = strings.Trim(s.Path, "/")
	}
	if s.Path == "" {
		return s, errors.New("names nothing after " + prefix + ":")
	}
	return s, nil
}

// Secrets are several named values: all those at one Vault path, or each with
// a reference of its own.
type Secrets struct {
	Whole  *Secret
	Fields map[string]*Secret
}

// String returns the reference, and never a value.
func (s Secrets) String() string {
	if s.Whole != nil {
		return s.Whole.String()
	}
	return "the fields in the configuration"
}
