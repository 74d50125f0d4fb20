package chhttp

import (
	"fmt"
	"strconv"
)

// Done is the reply to a statement that gives no rows.
type Done struct {
	QueryID     string
	WrittenRows uint64
	Info        string
	Warnings    []string
}

// WriteDone answers a request. If last is set, it says that the connection will close.
func (r *Request) WriteDone(d Done, last bool) error {
	head := fmt.Appendf(nil, "HTTP/1.1 200 OK\r\nContent-Type: text/plain; charset=UTF-8\r\nContent-Length: 0\r\n"+
		`X-ClickHouse-Summary: {"read_rows":"0","read_bytes":"0","written_rows":"%d","written_bytes":"0","total_rows_to_read":"0"}`+"\r\n", d.WrittenRows)
	add := func(name, value string) {
		if quoted := strconv.QuoteToASCII(value); value != "" { // no text can end the header
			head = fmt.Appendf(head, "%s: %s\r\n", name, quoted[1:len(quoted)-1])
		}
	}
	add("X-ClickHouse-Query-Id", d.QueryID)
	add("X-Sluice-Info", d.Info)
	for _, warning := range d.Warnings {
		add("X-Sluice-Warning", warning)
	}
	if last {
		add("Connection", "close")
	}
	_, err := r.client.Write(append(head, "\r\n"...))
	return err
}
