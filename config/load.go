package config

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
	"go.yaml.in/yaml/v3"
)

// Load reads a configuration file. Its error has a line for each mistake.
func Load(path string) (*Config, error) {
	text, err := os.ReadFile(path)
	if errors.Is(err, os.ErrNotExist) {
		return nil, fmt.Errorf("%s does not exist; `sluice init` writes a starter file", path)
	} else if err != nil {
		return nil, err
	}
	return parse(path, text)
}

func parse(path string, text []byte) (*Config, error) {
	var document, second yaml.Node
	documents := yaml.NewDecoder(bytes.NewReader(text))
	for _, node := range []*yaml.Node{&document, &second} {
		if err := documents.Decode(node); err != nil && strings.Contains(err.Error(), "unknown anchor") { // it quotes what may be a password
			return nil, fmt.Errorf("%s: a value starts with *, and no anchor before it has that name; quote the value", path)
		} else if err != nil && !errors.Is(err, io.EOF) {
			return nil, fmt.Errorf("%s: %w; indent with plain spaces, not tabs, and quote a value that holds a symbol", path, err)
		}
	}
	if len(second.Content) > 0 && second.Content[0].ShortTag() != "!!null" {
		return nil, fmt.Errorf("%s:%d: a second YAML document starts here; remove the ---", path, second.Line)
	}

	c, r := defaults(), &report{file: path, lines: map[string]int{}}
	for _, root := range document.Content {
		(&decoder{r, maxValues}).value(root, "", reflect.ValueOf(c).Elem())
	}
	if len(r.mistakes) == 0 {
		c.validate(r)
	}
	slices.SortStableFunc(r.mistakes, func(a, b mistake) int { return a.line - b.line })
	var errs []error
	for _, m := range r.mistakes {
		errs = append(errs, errors.New(m.text))
	}
	if errs != nil {
		return nil, errors.Join(errs...)
	}
	return c, nil
}

// A report collects the mistakes in a file. Places are paths such as listeners.0.address.
type report struct {
	file     string
	lines    map[string]int
	mistakes []mistake
}

type mistake struct {
	line int
	text string
}

// describe puts before text the line of a place, or else of the nearest one that holds it.
func (r *report) describe(place, text string) mistake {
	line := 1
	for at := place; at != ""; at = at[:max(0, strings.LastIndexByte(at, '.'))] {
		if n, ok := r.lines[at]; ok {
			line = n
			break
		}
	}
	return mistake{line, fmt.Sprintf("%s:%d: %s", r.file, line, strings.TrimSpace(place+" "+text))}
}

func (r *report) add(place, text string) { r.mistakes = append(r.mistakes, r.describe(place, text)) }

// resolve makes paths relative to the file.
func (r *report) resolve(paths ...*string) {
	for _, path := range paths {
		if *path != "" && !filepath.IsAbs(*path) {
			*path = filepath.Join(filepath.Dir(r.file), *path)
		}
	}
}

// suggest names the choice that a word is probably a slip for, or else all of them.
func suggest(word string, choices []string) string {
	choices = slices.Compact(slices.Sorted(slices.Values(choices)))
	best, nearest := "", min(3, 1+len(word)/2)
	for _, choice := range choices {
		if d := levenshtein.ComputeDistance(strings.ToLower(word), strings.ToLower(choice)); d < nearest {
			best, nearest = choice, d
		}
	}
	switch {
	case best != "":
		return "did you mean " + best + "?"
	case len(choices) == 0:
		return "there are none"
	}
	return "the choices are " + strings.Join(choices, ", ")
}
