// Package format reads and writes the files of external tables, COPY and S3EXPORT:
// delimited text and Parquet.
package format

import (
	"errors"
	"fmt"
	"strings"
	"unicode/utf8"
)

// A Format says how rows are laid out in a file. The catalog stores it as JSON.
// Of the other fields, Parquet uses only LocalTimes.
type Format struct {
	Parquet bool `json:"parquet,omitempty"`
	// Delimiter separates fields.
	Delimiter string `json:"delimiter,omitempty"`
	// Quote is the character that may enclose a field, and is doubled inside it. Without one, quotes are data.
	Quote string `json:"quote,omitempty"`
	// Escape is the character that makes the next one data.
	Escape string `json:"escape,omitempty"`
	// Terminator ends a record. If it is empty, "\n" or "\r\n", both line ends are read.
	Terminator string `json:"terminator,omitempty"`
	// Null is the bare field that stands for NULL. If it is empty, NullMode decides.
	Null     string   `json:"null,omitempty"`
	NullMode NullMode `json:"null_mode,omitempty"`
	// Skip is the number of lines to drop at the start of each file.
	Skip int `json:"skip,omitempty"`
	// Charset is "utf-8", which is also what empty means, or "gbk".
	Charset string `json:"charset,omitempty"`
	// Compression is "gzip", "zstd" or empty. A reader also goes by the object's name.
	Compression string `json:"compression,omitempty"`
	// TrailingNulls fills short rows with NULL.
	TrailingNulls bool `json:"trailing_nulls,omitempty"`
	// LocalTimes makes a reader relate instants to wall clocks in its session's zone, and so makes
	// a writer of text add +00:00. Without it the zone is UTC, and a file means the same to everyone.
	LocalTimes bool `json:"local_times,omitempty"`
}

// A NullMode says which empty fields are NULL. The numbers are those of the property ossnull, and zero is BareIsNull.
type NullMode int

// The modes.
const (
	BareIsNull NullMode = iota + 1
	QuotedIsNull
	BothAreNull
	NeitherIsNull
)

// CSV returns the default of external tables, which is RFC 4180.
func CSV() Format { return Format{Delimiter: ",", Quote: `"`, Terminator: "\n", NullMode: BareIsNull} }

// Delimited returns the default of COPY and S3EXPORT.
func Delimited() Format {
	return Format{Delimiter: "|", Escape: `\`, Terminator: "\n", NullMode: BareIsNull, LocalTimes: true}
}

// Validate reports a format whose files could not be read in one way only.
func (f Format) Validate() error {
	if f.Parquet {
		if f.Compression != "" {
			return errors.New("a Parquet file is compressed inside, and takes no compression")
		}
		return nil
	}
	switch {
	case f.Delimiter == "":
		return errors.New("the delimiter is empty")
	case f.NullMode < 0 || f.NullMode > NeitherIsNull:
		return fmt.Errorf("the NULL mode is %d, and must be 1 to 4", f.NullMode)
	case f.Skip < 0:
		return fmt.Errorf("cannot skip %d lines", f.Skip)
	case f.Compression != "" && extensions[f.Compression] == "":
		return fmt.Errorf("the compression %q is not supported; use gzip or zstd", f.Compression)
	case !f.UTF8() && !strings.EqualFold(f.Charset, "gbk"):
		return fmt.Errorf("the charset %q is not supported; use utf-8 or gbk", f.Charset)
	}
	terminator := f.Terminator
	if f.Lines() {
		terminator = "\r\n"
	}
	marks := []struct{ name, text string }{
		{"quote", f.Quote}, {"escape", f.Escape}, {"delimiter", f.Delimiter}, {"record terminator", terminator},
	}
	for i, m := range marks {
		switch {
		case !utf8.ValidString(m.text) || utf8.RuneCountInString(m.text) > maxMark:
			return fmt.Errorf("the %s %q is not UTF-8 of at most %d characters", m.name, m.text, maxMark)
		case i < 2 && len(m.text) > 1:
			return fmt.Errorf("the %s %q is not one ASCII character", m.name, m.text)
		case m.text == "" || m.name == "escape" && f.Escape == f.Quote:
			continue
		case m.name != "escape" && strings.ContainsAny(f.Null, m.text):
			return fmt.Errorf("the NULL text %q overlaps the %s %q", f.Null, m.name, m.text)
		}
		for _, other := range marks[i+1:] {
			if strings.ContainsAny(m.text, other.text) && (other.name != "escape" || f.Escape != f.Quote) {
				return fmt.Errorf("the %s %q overlaps the %s %q", m.name, m.text, other.name, other.text)
			}
		}
	}
	if e := f.EscapeMark(); e != "" && (len(f.Null)-len(strings.TrimRight(f.Null, e)))%2 == 1 {
		return fmt.Errorf("the NULL text %q ends with the escape character", f.Null)
	}
	return nil
}

// maxMark caps the characters of a delimiter and of a terminator.
const maxMark = 8

var extensions = map[string]string{"gzip": ".gz", "zstd": ".zst"}

// Extension returns the end of the name of a file in this format, such as ".csv.gz".
func (f Format) Extension() string {
	if f.Parquet {
		return ".parquet"
	}
	return ".csv" + extensions[f.Compression]
}

// CompressionOf returns the compression of the object with that name.
func (f Format) CompressionOf(name string) string {
	if f.Parquet || f.Compression != "" {
		return f.Compression
	}
	for compression, extension := range extensions {
		if strings.HasSuffix(strings.ToLower(name), extension) {
			return compression
		}
	}
	return ""
}

// IsPlainText reports whether an object of that name is text, and not compressed.
func (f Format) IsPlainText(name string) bool { return !f.Parquet && f.CompressionOf(name) == "" }

// UTF8 reports whether that is the charset.
func (f Format) UTF8() bool {
	return f.Charset == "" || strings.EqualFold(f.Charset, "utf-8") || strings.EqualFold(f.Charset, "utf8")
}

// Lines reports whether records end as lines do, in LF or CRLF.
func (f Format) Lines() bool {
	return f.Terminator == "" || f.Terminator == "\n" || f.Terminator == "\r\n"
}

// EscapeMark returns Escape, unless that only says that quotes are doubled.
func (f Format) EscapeMark() string {
	if f.Escape == f.Quote {
		return ""
	}
	return f.Escape
}

// EmptyIsNull reports whether a bare empty field is NULL, and whether a quoted one is.
func (f Format) EmptyIsNull() (bare, quoted bool) {
	if f.Null != "" {
		return false, false
	}
	return f.NullMode <= BareIsNull || f.NullMode == BothAreNull, f.NullMode == QuotedIsNull || f.NullMode == BothAreNull
}
