package proxy

import (
	"slices"
	"strings"

	"sluice/protocol/chhttp"
	"sluice/rewrite"
)

// encodedWord starts text such as =?UTF-8?Q?query?=, which ClickHouse decodes in any header, those of a form's parts too.
// It would then find a form, a query or a database where Sluice has seen none.
const encodedWord = "=?"

// settleHeaders leaves a request with headers that ClickHouse reads as Sluice does, and with its database as a parameter.
func settleHeaders(r *chhttp.Request) error {
	for name, values := range r.Header {
		if slices.ContainsFunc(values, isEncoded) && steersRequest(name) {
			return rewrite.Refusef(rewrite.Invalid, "the header %s holds %s, which ClickHouse would decode; write its value plainly", name, encodedWord)
		}
	}
	const name = "X-Clickhouse-Database"
	header, parameter := r.Header.Get(name), r.Params.Get("database")
	switch r.Header.Del(name); { // even an empty one would outrank the parameter
	case header == "", header == parameter:
	case parameter == "":
		r.Params.Set("database", header)
	default:
		return rewrite.Refusef(rewrite.Invalid, "the database parameter and the X-ClickHouse-Database header differ; send one")
	}
	return nil
}

// steersRequest reports whether a header reaches the backend, and bears on how it reads or answers the request.
func steersRequest(name string) bool {
	switch name {
	case "X-Clickhouse-User", "X-Clickhouse-Key", "X-Clickhouse-Query-Id":
		return false
	}
	return name == "Accept-Encoding" || strings.HasPrefix(name, "Content-") || strings.HasPrefix(name, "X-Clickhouse-")
}

// checkPartNames refuses those that ClickHouse would decode or trim. A field could then become the query, and so could a file.
func checkPartNames(form *chhttp.Form) error {
	for _, name := range form.Names() {
		if isEncoded(name) || name != strings.TrimSpace(name) {
			return rewrite.Refusef(rewrite.Invalid, "ClickHouse would read the form's part %q under another name; write it without %s or outer spaces", name, encodedWord)
		}
	}
	return nil
}

func isEncoded(text string) bool { return strings.Contains(text, encodedWord) }
