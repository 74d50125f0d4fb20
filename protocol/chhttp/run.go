package chhttp

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"sluice/protocol/clickhouse"
)

const (
	// maxAnswer bounds the reply to a statement of Sluice's own.
	maxAnswer = 64 << 20
	// closeWait is for a balancer in between that does not pass on the server's close.
	closeWait = 10 * time.Second
)

// A Statement is one of Sluice's own, whose columns are strings.
type Statement struct {
	SQL string
	// Data is for an INSERT in the Native format.
	Data           *clickhouse.Strings
	Params         url.Values
	User, Password string
}

// Run sends a statement, and returns its rows. A refusal is a *clickhouse.Exception.
func (s *Server) Run(st Statement, progress func(clickhouse.Progress)) ([][]string, error) {
	params, body := maps.Clone(st.Params), []byte(st.SQL)
	params.Set("default_format", "Native")
	params.Set("wait_end_of_query", "1")
	if strings.Contains(st.SQL, "INSERT INTO") { // which an account that may not change settings cannot run anyway
		params.Set("send_progress_in_http_headers", "1")
		params.Set("http_headers_progress_interval_ms", "500")
	}
	if len(st.SQL) > clickhouse.LongQuery {
		params.Set("max_query_size", strconv.Itoa(len(st.SQL)+1<<10))
	}
	if st.Data != nil {
		body = st.Data.Append(append(body, '\n'), 0)
	}
	request := &http.Request{Method: http.MethodPost, URL: &url.URL{Host: s.Address, Path: "/", RawQuery: params.Encode()}, Header: http.Header{},
		Close: true, Body: io.NopCloser(bytes.NewReader(body)), ContentLength: int64(len(body))}
	request.SetBasicAuth(st.User, st.Password)
	unsent := request.Write(s.Conn) // the reply says why, if the server has stopped reading
	response, err := s.readOwn(request, progress)
	if err != nil {
		return nil, fmt.Errorf("the connection to the backend was lost: %w", cmp.Or(unsent, err))
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(io.LimitReader(response.Body, maxAnswer))
	// The server closes when it has let go of the session and the query's id, which the next statement needs.
	s.SetReadDeadline(time.Now().Add(closeWait))
	_ = s.Drain()
	// Once progress has been sent the status is 200, whatever follows.
	if code := response.Header.Get("X-ClickHouse-Exception-Code"); code != "" || response.StatusCode != http.StatusOK {
		number, _ := strconv.Atoi(code)
		message := string(answer)
		if _, after, found := strings.Cut(message, "DB::Exception: "); found {
			message, _, _ = strings.Cut(after, " (version ")
		}
		return nil, &clickhouse.Exception{Code: int32(number), Message: strings.TrimSpace(message)}
	} else if err != nil {
		return nil, fmt.Errorf("the backend's reply was cut short: %w", err)
	}
	return clickhouse.ReadNative(answer)
}

// readOwn reads a reply's head, and reports the progress headers as they come.
func (s *Server) readOwn(request *http.Request, progress func(clickhouse.Progress)) (*http.Response, error) {
	var head bytes.Buffer
	var last clickhouse.Progress
	in := bufio.NewReader(s.Conn)
	for line := ""; line != "\r\n"; {
		var err error
		if line, err = in.ReadString('\n'); err != nil {
			return nil, io.ErrUnexpectedEOF
		}
		var total struct {
			ReadRows     uint64 `json:"read_rows,string"`
			ReadBytes    uint64 `json:"read_bytes,string"`
			WrittenRows  uint64 `json:"written_rows,string"`
			WrittenBytes uint64 `json:"written_bytes,string"`
		}
		if name, value, _ := strings.Cut(line, ":"); name != "X-ClickHouse-Progress" && name != "X-ClickHouse-Summary" {
			head.WriteString(line)
		} else if json.Unmarshal([]byte(value), &total) == nil {
			step := func(total uint64, last *uint64) uint64 {
				gain := total - min(total, *last)
				*last += gain
				return gain
			}
			progress(clickhouse.Progress{ReadRows: step(total.ReadRows, &last.ReadRows), ReadBytes: step(total.ReadBytes, &last.ReadBytes),
				WrittenRows: step(total.WrittenRows, &last.WrittenRows), WrittenBytes: step(total.WrittenBytes, &last.WrittenBytes)})
		}
	}
	return http.ReadResponse(bufio.NewReader(io.MultiReader(&head, in)), request)
}
