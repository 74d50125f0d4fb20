package integration

import (
	"crypto/rand"
	"encoding/hex"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/stretchr/testify/require"

	"sluice/external/format"
	"sluice/external/format/formattest"
	"sluice/external/pushdown"
	"sluice/external/rows"
	"sluice/integration/services"
)

// errNotPushed stands for a format that pushdown declines.
var errNotPushed = errors.New("not pushed down")

func formatKey() string { return "formats/" + rand.Text() }

// formatCall makes calls for a key, or for a list or a folder of them.
func formatCall(key string) pushdown.Call {
	return func(arguments string) string {
		return fmt.Sprintf("s3('%s/%s/%s', '%s', '%s', %s)", stack.S3.URL, services.Bucket, key, services.RootKey.ID, services.RootKey.Secret, arguments)
	}
}

func formatPut(t require.TestingT, data []byte) string {
	key := formatKey()
	require.NoError(t, stack.S3.Put(key, string(data)))
	return key
}

func formatGet(t require.TestingT, key string) []byte {
	data, err := stack.S3.Get(key)
	require.NoError(t, err)
	return []byte(data)
}

// formatShow runs a query and returns its rows in canonical spelling, as formattest.Show writes them.
func formatShow(query string, columns []rows.Column, settings string) ([]string, error) {
	var names, values []string
	for i, c := range columns {
		name := fmt.Sprint("c", i)
		value := "toString(" + name + ")"
		switch c.Type.Kind {
		case rows.Bool:
			value = "toString(toUInt8(" + name + "))"
		case rows.Decimal:
			value = fmt.Sprintf("toDecimalString(%s, %d)", name, c.Type.Scale)
		case rows.Timestamp:
			value = "toString(" + name + ", 'UTC')"
		}
		names, values = append(names, name), append(values, "ifNull(concat('x', hex("+value+")), 'n')")
	}
	text, err := stack.ClickHouse[0].Query(fmt.Sprintf("SELECT %s FROM (%s) AS t(%s) %s", strings.Join(values, ", "), query, strings.Join(names, ", "), settings))
	if err != nil {
		return nil, err
	}
	var shown []string
	for line := range strings.Lines(text) {
		var row rows.Row
		for _, value := range strings.Fields(line) {
			if row = append(row, nil); value != "n" {
				if row[len(row)-1], err = hex.AppendDecode([]byte{}, []byte(value[1:])); err != nil {
					return nil, errors.New(text)
				}
			}
		}
		shown = append(shown, formattest.Show(row)...)
	}
	return shown, nil
}

// formatBoth reads an object in Go and in ClickHouse.
func formatBoth(t require.TestingT, data []byte, source pushdown.Source) (inGo, pushed formatOutcome) {
	zone, err := time.LoadLocation(source.Zone)
	require.NoError(t, err)
	object, options := formattest.Object("object", data), format.ReadOptions{Zone: zone, Copy: source.Format.LocalTimes}
	inGo.rows, inGo.err = formattest.Read(object, source.Format, source.Columns, options)
	if source.Format.Parquet {
		if source.Schema, pushed.err = format.ReadSchema(object, source.Columns, options); pushed.err != nil {
			return inGo, pushed
		}
	}
	if sql, ok := pushdown.Read(source, formatCall(formatPut(t, data))); ok {
		pushed.rows, pushed.err = formatShow(sql, source.Columns, "")
	} else {
		pushed.err = errNotPushed
	}
	if pushed.err == nil {
		require.NoError(t, inGo.err, "ClickHouse read %v from %.300q", pushed.rows, data)
		require.Equal(t, inGo.rows, pushed.rows, "%.300q", data)
	}
	return inGo, pushed
}

type formatOutcome struct {
	rows []string
	err  error
}

// formatValues returns a query that gives some rows, in the columns' own types.
func formatValues(columns []rows.Column, all []rows.Row) string {
	var tuples, values []string
	for _, row := range all {
		var fields []string
		for _, value := range row {
			if value == nil {
				fields = append(fields, "NULL")
			} else {
				fields = append(fields, fmt.Sprintf("unhex('%x')", value))
			}
		}
		tuples = append(tuples, "["+strings.Join(fields, ", ")+"]")
	}
	for i, c := range columns {
		values = append(values, pushdown.FromCanonical(c, fmt.Sprintf("r[%d]", i+1)))
	}
	return fmt.Sprintf("SELECT %s FROM (SELECT arrayJoin(CAST([%s], 'Array(Array(Nullable(String)))')) AS r)", strings.Join(values, ", "), strings.Join(tuples, ", "))
}

// formatWrite has ClickHouse write a target under a new key.
func formatWrite(t require.TestingT, target pushdown.Target, suffix string) (key string, err error) {
	described, err := stack.ClickHouse[0].Query("DESCRIBE (" + target.Query + "\n) FORMAT TSV")
	require.NoError(t, err)
	for line := range strings.Lines(described) {
		fields := strings.Split(line, "\t")
		target.Result = append(target.Result, pushdown.ResultColumn{Name: fields[0], Type: strings.ReplaceAll(fields[1], `\'`, "'")})
	}
	key = formatKey() + suffix
	sql, err := pushdown.Write(target, formatCall(key))
	if err == nil {
		_, err = stack.ClickHouse[0].Query(sql)
	}
	return key, err
}

// formatCause returns Sluice's message from a failure in ClickHouse, or else all of it.
func formatCause(t require.TestingT, err error) string {
	require.Error(t, err)
	if message, ok := pushdown.Explain(err.Error()); ok {
		return message
	}
	return err.Error()
}
