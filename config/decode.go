package config

import (
	"cmp"
	"maps"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

// decoder fills a Config from the YAML tree. The library's own decoder stops
// at the first mistake, and turns a password such as 0123 into a number.
type decoder struct {
	*report
	// budget bounds the work, which aliases could otherwise multiply without end.
	budget int
}

const maxValues = 500_000

var curlyQuoted = regexp.MustCompile(`^[“„‘].*[”“’]$`)

// visit returns the node that an alias stands for, or nil once the budget is spent.
func (d *decoder) visit(node *yaml.Node) *yaml.Node {
	if d.budget--; d.budget == 0 {
		d.add("", "the file has too many values, or an alias that refers to itself")
	}
	if d.budget <= 0 {
		return nil
	}
	return cmp.Or(node.Alias, node)
}

func (d *decoder) value(node *yaml.Node, place string, target reflect.Value) {
	if node = d.visit(node); node == nil {
		return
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
	case node.Style == 0 && curlyQuoted.MatchString(node.Value):
		d.add(place, "is in curly quotes; write straight ones")
	case node.Style == 0 && strings.Contains(node.Value, ",") && target.Type() == reflect.TypeFor[[]string]():
		d.add(place, "has a comma; write a list as [a, b], or quote a single value")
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
	for _, pair := range d.pairs(node, place) {
		key, value := pair[0].Value, pair[1]
		at := d.locate(place, key, pair[0])
		// Between braces, a slip can make one key of a name and its value, which may be a secret.
		switch field, known := fields[key]; {
		case node.Style&yaml.FlowStyle != 0 && pair[0].Style == 0 && value.ShortTag() == "!!null" && strings.ContainsAny(key, ":= "):
			end, fix := strings.IndexAny(key, ":= "), "needs a colon and a space before its value"
			if key[end] == ':' {
				fix = "needs a space after its colon"
			}
			d.add(d.locate(place, key[:end], pair[0]), fix)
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
	}
}

// locate returns the place of a key, and notes its line.
func (d *decoder) locate(parent, key string, node *yaml.Node) string {
	place := strings.TrimPrefix(parent+"."+key, ".")
	d.lines[place] = node.Line
	return place
}

// pairs returns the keys and values of a map, and then those that it merges with <<. Of each key, the first counts.
func (d *decoder) pairs(node *yaml.Node, place string) (pairs [][]*yaml.Node) {
	taken := map[string]bool{}
	for pending := []*yaml.Node{node}; len(pending) > 0; {
		last := len(pending) - 1
		if node, pending = d.visit(pending[last]), pending[:last]; node == nil {
			return nil
		}
		switch node.Kind {
		case yaml.SequenceNode:
			pending = append(pending, node.Content...)
			slices.Reverse(pending[last:])
		case yaml.MappingNode:
			own := map[string]bool{}
			for pair := range slices.Chunk(node.Content, 2) {
				key := pair[0].Value
				switch {
				case d.visit(pair[0]) == nil:
					return nil
				case own[key]:
					d.add(d.locate(place, key, pair[0]), "is given twice")
				case pair[0].ShortTag() == "!!merge":
					pending = append(pending, pair[1])
				case !taken[key]:
					pairs = append(pairs, pair)
				}
				own[key], taken[key] = true, true
			}
		default:
			d.add(d.locate(place, "<<", node), "must be a map, or a list of maps")
		}
	}
	return pairs
}
