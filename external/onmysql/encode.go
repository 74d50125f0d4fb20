package onmysql

import (
	"bytes"
	"encoding/hex"
	"fmt"
	"io"
	"strings"

	"sluice/external/rows"
)

// chunkSize is how many bytes of rows are sent at once. The smallest max_allowed_packet of a supported server's defaults is 16 MB.
const chunkSize = 256 << 10

func isBits(c *rows.Column) bool {
	return c.Type.Kind == rows.Other && strings.HasPrefix(c.Type.Name, "bit")
}

// loadData streams rows as the file of one LOAD DATA LOCAL.
func (e *Engine) loadData(table string, columns []rows.Column, charset string, each producer) error {
	var targets, conversions []string
	for i, c := range columns {
		// The file is UTF-8, so bytes travel in hexadecimal.
		name, variable := dialect.QuoteName(c.Name), fmt.Sprint("@sluice_", i)
		switch {
		case c.Type.Kind == rows.Binary:
			targets, conversions = append(targets, variable), append(conversions, name+" = UNHEX("+variable+")")
		case isBits(&c):
			targets, conversions = append(targets, variable), append(conversions, name+" = CAST("+variable+" AS UNSIGNED)")
		default:
			targets = append(targets, name)
		}
	}
	sql := "LOAD DATA LOCAL INFILE 'sluice' INTO TABLE " + table + " CHARACTER SET " + charset + " FIELDS TERMINATED BY X'09' ENCLOSED BY '' ESCAPED BY X'5C' " +
		"LINES TERMINATED BY X'0A' (" + strings.Join(targets, ", ") + ")"
	if conversions != nil {
		sql += " SET " + strings.Join(conversions, ", ")
		defer e.clear(targets)
	}
	var sent uint64
	done, err := e.Conn.Load(sql, func(file io.Writer) error {
		var text []byte
		err := each(func(row rows.Row) (err error) {
			if text, sent = e.appendLine(text, columns, row), sent+1; len(text) >= chunkSize {
				_, err = file.Write(text)
				text = text[:0]
			}
			return err
		})
		if err == nil {
			_, err = file.Write(text)
		}
		return err
	})
	if err != nil {
		return err
	}
	return e.check(done, sent)
}

// clear unsets the user variables among targets. They hold the last row, which a policy may hide.
func (e *Engine) clear(targets []string) {
	var variables []string
	for _, target := range targets {
		if target[0] == '@' {
			variables = append(variables, target+" = NULL")
		}
	}
	if _, err := e.Conn.Exec("SET " + strings.Join(variables, ", ")); err != nil {
		e.Conn.Close()
	}
}

// escapes has the letter that stands for a byte after a backslash, or zero.
var escapes = [256]byte{'\\': '\\', '\t': 't', '\n': 'n'}

func (e *Engine) appendLine(dst []byte, columns []rows.Column, row rows.Row) []byte {
	for i, value := range row {
		switch kind := columns[i].Type.Kind; {
		case value == nil:
			dst = append(dst, `\N`...)
		case kind == rows.Binary:
			dst = hex.AppendEncode(dst, value)
		case kind == rows.Timestamp:
			dst = rows.AppendLocal(dst, value, e.zone)
		case bytes.IndexByte(value, '\\') < 0 && bytes.IndexByte(value, '\t') < 0 && bytes.IndexByte(value, '\n') < 0:
			dst = append(dst, value...)
		default:
			plain := 0
			for n, c := range value {
				if escapes[c] != 0 {
					dst, plain = append(append(dst, value[plain:n]...), '\\', escapes[c]), n+1
				}
			}
			dst = append(dst, value[plain:]...)
		}
		dst = append(dst, '\t')
	}
	dst[len(dst)-1] = '\n'
	return dst
}

// insertBatches sends rows as INSERT statements, for a server or a client that forbids local files.
func (e *Engine) insertBatches(table string, columns []rows.Column, each producer) error {
	names := make([]string, len(columns))
	for i, c := range columns {
		names[i] = dialect.QuoteName(c.Name)
	}
	sql := []byte("INSERT INTO " + table + " (" + strings.Join(names, ", ") + ") VALUES ")
	head, count := len(sql), uint64(0)
	flush := func() error {
		done, err := e.Conn.Exec(string(sql[:len(sql)-1]))
		if err == nil {
			err = e.check(done, count)
		}
		sql, count = sql[:head], 0
		return err
	}
	err := each(func(row rows.Row) error {
		if sql, count = e.appendTuple(sql, columns, row), count+1; len(sql) < chunkSize {
			return nil
		}
		return flush()
	})
	if err != nil || count == 0 {
		return err
	}
	return flush()
}

// appendTuple writes text in hexadecimal, which means the same in every sql_mode and character set.
func (e *Engine) appendTuple(dst []byte, columns []rows.Column, row rows.Row) []byte {
	dst = append(dst, '(')
	for i, value := range row {
		switch c := &columns[i]; {
		case value == nil:
			dst = append(dst, "NULL"...)
		case c.Type.Kind == rows.Binary:
			dst = append(hex.AppendEncode(append(dst, "X'"...), value), '\'')
		case isBits(c):
			dst = append(hex.AppendEncode(append(dst, "CAST(_utf8mb4 X'"...), value), "' AS UNSIGNED)"...)
		case c.Type.Textual():
			dst = append(hex.AppendEncode(append(dst, "_utf8mb4 X'"...), value), '\'')
		case c.Type.Kind == rows.Timestamp:
			dst = append(rows.AppendLocal(append(dst, '\''), value, e.zone), '\'')
		default:
			dst = append(append(append(dst, '\''), value...), '\'')
		}
		dst = append(dst, ',')
	}
	return append(dst[:len(dst)-1], "),"...)
}
