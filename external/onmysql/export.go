package onmysql

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"slices"
	"strconv"
	"strings"
	"time"

	gomysql "github.com/go-mysql-org/go-mysql/mysql"

	"sluice/external"
	"sluice/external/rows"
	"sluice/protocol/mysql"
)

// Export implements external.Engine.
func (e *Engine) Export(ctx context.Context, query string, out *external.Output) (warnings []string, err error) {
	columns := out.Columns()
	if len(columns) == 0 { // they may turn out to be
		columns = []rows.Column{{Type: rows.Type{Kind: rows.Timestamp}}}
	}
	if err := e.learnZone(ctx, columns, rows.Timestamp); err != nil {
		return nil, err
	}
	ctx, giveUp := context.WithCancelCause(ctx)
	defer giveUp(nil)
	err = e.plainly(ctx, func() error {
		id, err := e.Conn.PrepareSilently(query)
		if err != nil {
			return err
		}
		defer func() { _ = e.Conn.CloseStatement(id) }() // the next command finds a broken connection
		if err := e.Conn.WriteExecute(id, false); err != nil {
			return err
		}
		result, err := e.Conn.ReadRows(e.RowSize)
		if err != nil {
			return err
		}
		if err := e.write(ctx, result, out); err != nil {
			// The rest of the result stands between the session and its next statement.
			defer time.AfterFunc(100*time.Millisecond, func() { giveUp(err) }).Stop()
			for !result.Ended() {
				_, _ = result.Next()
			}
			return err
		}
		if result.Warnings > 0 {
			warnings, err = e.judgeWarnings()
		}
		return err
	})
	return warnings, err
}

// lossyWarnings say that a value has been cut, or replaced by NULL or zero. In strict mode they fail an INSERT.
var lossyWarnings = []string{"1260", "1264", "1265", "1292", "1301", "1365", "1366", "1411", "1441"}

// judgeWarnings returns those of the query, unless one would have failed an INSERT into a table of the backend.
func (e *Engine) judgeWarnings() (messages []string, err error) {
	warnings, err := e.Warnings()
	if err != nil {
		return nil, err
	}
	mode, err := e.query("SELECT @@sql_mode")
	for _, w := range warnings {
		if err == nil && w[0] == "Warning" && slices.Contains(lossyWarnings, w[1]) && strings.Contains(mode[0][0], "STRICT_") {
			return nil, external.BadData("the SELECT changed a value, which strict mode forbids in a write: %s (code %s)", w[2], w[1])
		}
		messages = append(messages, w[2])
	}
	return messages, err
}

func (e *Engine) write(ctx context.Context, result *mysql.RowReader, out *external.Output) error {
	if out.Table.Columns == nil {
		out.Table.Columns = columnsOf(result.Fields)
	}
	if err := out.CheckWidth(len(result.Fields)); err != nil {
		return err
	}
	columns, room := out.Columns(), make([]byte, 128*len(result.Fields))
	return out.Export(ctx, func(add func(rows.Row) error) error {
		for number := 1; ; number++ {
			row, err := result.Next()
			switch {
			case errors.Is(err, mysql.ErrTooLarge):
				return external.BadData("row %d of the SELECT is longer than limits.row_size", number)
			case err == io.EOF: //nolint:errorlint // a lost connection may wrap it
				return nil
			case err != nil:
				return cmp.Or(context.Cause(ctx), err)
			}
			for i := range columns {
				if row[i] != nil && columns[i].Type.Kind != rows.Float {
					row[i] = asShown(&result.Fields[i], row[i])
				}
				if row[i], err = columns[i].Fit(room[128*i:128*i:128*(i+1)], row[i], e.zone); err != nil {
					return external.BadData("row %d of the SELECT, column %s: %w", number, columns[i].Name, err)
				}
			}
			if err := add(row); err != nil {
				return err
			}
		}
	})
}

// asShown spells a value as MySQL's clients see it, where the binary protocol gives something else.
func asShown(f *mysql.Field, value []byte) []byte {
	const anyDecimals = 31
	switch {
	case len(value) < f.Zerofill: // such as a postal code, or the year 0000, which MySQL would otherwise read as 2000
		return append(bytes.Repeat([]byte("0"), f.Zerofill-len(value)), value...)
	case f.Type == gomysql.MYSQL_TYPE_DOUBLE && f.Decimals < anyDecimals:
		if number, ok := rows.StoredDouble(value, f.Decimals); ok {
			return strconv.AppendFloat(nil, number, 'f', f.Decimals, 64)
		}
	case f.Type == gomysql.MYSQL_TYPE_TIME && f.Decimals > 0 && f.Decimals <= 6:
		whole, fraction, _ := bytes.Cut(value, []byte("."))
		return slices.Concat(whole, []byte("."), fraction, []byte("000000"))[:len(whole)+1+f.Decimals]
	}
	return value
}

// columnsOf returns columns that take a result's values as they are.
func columnsOf(fields []mysql.Field) []rows.Column {
	columns := make([]rows.Column, len(fields))
	for i, f := range fields {
		columns[i] = rows.Column{Name: f.Name, Type: rows.Type{Kind: rows.Text}}
		if f.Type == gomysql.MYSQL_TYPE_TIMESTAMP {
			columns[i].Type = rows.Type{Kind: rows.Timestamp, Scale: min(f.Decimals, 6), Range: rows.MySQLRange}
		} else if f.Binary {
			columns[i].Type.Kind = rows.Binary
		}
	}
	return columns
}
