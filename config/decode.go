package config

import (
	"errors"
	"maps"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"
)

// decoder fills a Config from the YAML tree. The library's own decoder stops
// at the first mistake, and turns a password such as 0123 into a number.
type decoder struct {
	*report
	// budget bounds the work, which aliases could otherwise multiply without end.
	budget int
}

const maxValues = 200_000

func (d *decoder) value(node *yaml.Node, place string, target reflect.Value) {
	if d.budget--; d.budget <= 0 {
		if d.budget == 0 {
			d.add("", "the file has too many values, or an alias that refers to itself")
		}
		return
	}
	if node.Kind == yaml.AliasNode {
		node = node.Alias
	}
	null := node.ShortTag() == "!!null"
	if target.Kind() == reflect.Pointer {
		if null && target.Type() == reflect.TypeFor[*Secret]() {
			return
		}
		target.Set(reflect.New(target.Type().Elem()))
		target = target.Elem()
	}
	switch {
	case null:
	case node.Kind == yaml.MappingNode && target.Type() == reflect.TypeFor[Secrets]():
		d.mapping(node, place, target.FieldByName("Fields"))
	case node.Kind == yaml.MappingNode:
		d.mapping(node, place, target)
	case node.Kind == yaml.SequenceNode:
		d.sequence(node.Content, place, target)
	case target.Type() == reflect.TypeFor[[]string](): // one value may stand for a list
		d.sequence([]*yaml.Node{node}, place, target)
	default:
		if err := d.scalar(strings.TrimRight(node.Value, "\r\n"), target); err != nil {
			d.add(place, err.Error())
		}
	}
}

func mustBe(target reflect.Value) string {
	switch {
	case target.Type() == reflect.TypeFor[Secrets]():
		return "must be vault:PATH, or a map of fields"
	case target.Kind() == reflect.Slice:
		return "must be a list"
	case target.Kind() == reflect.Map, target.Kind() == reflect.Struct && target.Type() != reflect.TypeFor[Secret]():
		return "must be a map of keys and values"
	}
	return "must be a single value"
}

func (d *decoder) sequence(items []*yaml.Node, place string, target reflect.Value) {
	if target.Kind() != reflect.Slice {
		d.add(place, mustBe(target))
		return
	}
	target.Set(reflect.MakeSlice(target.Type(), len(items), len(items)))
	for i, item := range items {
		at := place + "." + strconv.Itoa(i)
		d.lines[at] = item.Line
		d.value(item, at, target.Index(i))
	}
}

func (d *decoder) mapping(node *yaml.Node, place string, target reflect.Value) {
	fields := map[string]reflect.Value{}
	if target.Kind() == reflect.Struct {
		for field, value := range target.Fields() {
			if key := field.Tag.Get("yaml"); key != "" && key != "-" {
				fields[key] = value
			}
		}
	}
	if target.Kind() != reflect.Map && len(fields) == 0 {
		d.add(place, mustBe(target))
		return
	}
	seen := map[string]bool{}
	for pair := range slices.Chunk(node.Content, 2) {
		key, value := pair[0].Value, pair[1]
		at := strings.TrimPrefix(place+"."+key, ".")
		d.lines[at] = pair[0].Line
		switch field, known := fields[key]; {
		case seen[key]:
			d.add(at, "is given twice")
		case pair[0].ShortTag() == "!!merge":
			d.value(value, place, target)
		case target.Kind() == reflect.Map:
			if target.IsNil() {
				target.Set(reflect.MakeMap(target.Type()))
			}
			item := reflect.New(target.Type().Elem()).Elem()
			d.value(value, at, item)
			target.SetMapIndex(reflect.ValueOf(key), item)
		case known:
			d.value(value, at, field)
		default:
			d.add(at, "is not a known key; "+suggest(key, slices.Collect(maps.Keys(fields))))
		}
		seen[key] = true
	}
}

// scalar never quotes text in its error: it may be a secret in the wrong place.
func (d *decoder) scalar(text string, target reflect.Value) (err error) {
	switch t := target.Addr().Interface().(type) {
	case *string:
		*t = text
	case *bool:
		if *t, err = strconv.ParseBool(text); err != nil {
			return errors.New("must be true or false")
		}
	case *int:
		if *t, err = strconv.Atoi(text); err != nil {
			return errors.New("must be a whole number")
		}
	case *time.Duration:
		if *t, err = time.ParseDuration(text); err != nil {
			return errors.New("must be a duration with its unit, such as 10s")
		}
	case *Size:
		*t, err = parseSize(text)
	case *Secret:
		if *t, err = parseSecret(text); t.Source == File {
			d.resolve(&t.Path)
		} else if err == nil && t.Source == FromVault && t.Field == "" {
			return errors.New("must name one field, as in " + t.String() + "#password")
		}
	case *Secrets:
		whole, err := parseSecret(text)
		if t.Whole = &whole; err != nil || whole.Source != FromVault || whole.Field != "" {
			return errors.New(mustBe(target))
		}
	default:
		return errors.New(mustBe(target))
	}
	return err
}
