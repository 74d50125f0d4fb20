package config

import (
	"errors"
	"reflect"
	"strconv"
	"time"
)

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
