package config

import (
	"errors"
	"regexp"
	"strconv"
	"strings"
)

// A Size is a number of bytes. In the file it may end in KB, MB or GB, each 1024 of the last.
type Size int

var sizePattern = regexp.MustCompile(`^(\d{1,10}) ?(?:([KMG])I?)?B?$`)

func parseSize(text string) (Size, error) {
	parts := sizePattern.FindStringSubmatch(strings.ToUpper(text))
	if parts == nil {
		return 0, errors.New("must be a size, such as 64MB")
	}
	n, err := strconv.Atoi(parts[1])
	if parts[2] != "" {
		n <<= 10 * (1 + strings.Index("KMG", parts[2]))
	}
	return Size(n), err
}
