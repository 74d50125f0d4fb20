package mysql

import gomysql "github.com/go-mysql-org/go-mysql/mysql"

const nullValue = 0xFB

// Query runs a statement of Sluice's own that gives one small result set, and
// returns its rows. NULL reads as the empty string. A refusal is an *Error.
func (c *Conn) Query(sql string, rowLimit int) ([][]string, error) {
	if err := c.WriteCommand(gomysql.COM_QUERY, sql); err != nil {
		return nil, err
	}
	payload, err := c.readReply(rowLimit)
	if err != nil || payload[0] == gomysql.OK_HEADER {
		return nil, err
	}
	definitions := (&fields{rest: payload}).length()
	if !c.Capabilities.Has(gomysql.CLIENT_DEPRECATE_EOF) {
		definitions++
	}
	for range definitions {
		if err := c.SkipPacket(); err != nil {
			return nil, err
		}
	}
	var rows [][]string
	for {
		payload, err := c.readReply(rowLimit)
		if err != nil || payload[0] == gomysql.EOF_HEADER && len(payload) < MaxFrame {
			return rows, err
		}
		var row []string
		for f := (fields{rest: payload}); len(f.rest) > 0; {
			if f.rest[0] == nullValue {
				f.rest[0] = 0
			}
			if row = append(row, string(f.bytes(f.length()))); f.short {
				return nil, ErrMalformed
			}
		}
		rows = append(rows, row)
	}
}
