package maxcompute

import (
	"bufio"
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/klauspost/compress/snappy"
	"github.com/klauspost/compress/zlib"
	"github.com/klauspost/compress/zstd"
	"github.com/pierrec/lz4/v4"
)

// A session holds the rows that a partition had when it was opened.
type session struct {
	id, path, partition string
	table               *Table
	rows                Rows
	polls               int
}

func (s *Server) openSession(w http.ResponseWriter, r *http.Request) {
	t := s.table(w, r)
	if t == nil {
		return
	}
	partition := r.FormValue("partition")
	rows, exists := t.Partitions[partition]
	switch {
	case partition == "" && len(t.Keys) > 0:
		refuse(w, r, http.StatusBadRequest, "MissingPartitionSpec", "The table needs a partition.")
	case strings.Count(partition, "=") != len(t.Keys):
		refuse(w, r, http.StatusBadRequest, "InvalidPartitionSpec", "The partition does not have the table's keys.")
	case !exists:
		refuse(w, r, http.StatusNotFound, "NoSuchPartition", "The specified partition does not exist.")
	default:
		s.mu.Lock()
		defer s.mu.Unlock()
		d := &session{strconv.Itoa(len(s.sessions)), r.URL.Path, partition, t, rows, s.options.Polls}
		s.sessions = append(s.sessions, d)
		d.describe(w)
	}
}

// describe needs the server's lock.
func (d *session) describe(w http.ResponseWriter) {
	reply := map[string]any{"DownloadID": d.id, "Status": "normal", "RecordCount": d.rows.Count,
		"Schema": map[string][]Column{"columns": d.table.Columns, "partitionKeys": d.table.Keys}}
	if d.polls > 0 {
		d.polls, reply["Status"], reply["RecordCount"] = d.polls-1, "initiating", -1
	}
	_ = json.NewEncoder(w).Encode(reply)
}

func (s *Server) useSession(w http.ResponseWriter, r *http.Request) {
	s.mu.Lock()
	id, err := strconv.Atoi(r.FormValue("downloadid"))
	switch {
	case err != nil || id < 0 || id >= len(s.sessions) || s.sessions[id].path != r.URL.Path || s.sessions[id].partition != r.FormValue("partition"):
		refuse(w, r, http.StatusNotFound, "NoSuchDownload", "The specified download id does not exist.")
	case !r.Form.Has("data"):
		s.sessions[id].describe(w)
	default:
		defer s.download(w, r, s.sessions[id])
	}
	s.mu.Unlock()
}

func (s *Server) download(w http.ResponseWriter, r *http.Request, d *session) {
	var start, count int
	if _, err := fmt.Sscanf(r.FormValue("rowrange"), "(%d,%d)", &start, &count); err != nil || start < 0 || count < 1 || start+count > d.rows.Count {
		refuse(w, r, http.StatusBadRequest, "InvalidRowRange", "The row range is not valid.")
		return
	}
	var columns []int
	for name := range strings.SplitSeq(r.FormValue("columns"), ",") {
		columns = append(columns, slices.IndexFunc(d.table.Columns, func(c Column) bool { return c.Name == name }))
	}
	switch o := s.forRange(start, count); {
	case slices.Contains(columns, -1):
		refuse(w, r, http.StatusBadRequest, "InvalidColumnSpec", "The columns are not valid.")
	case o.Fault == NoAnswer:
		panic(http.ErrAbortHandler)
	case o.Fault == Unavailable:
		refuse(w, r, http.StatusServiceUnavailable, "ServiceUnavailable", "Try again later.")
	case o.Fault == Throttled:
		refuse(w, r, http.StatusTooManyRequests, "SlotExceeded", "The quota is in use.")
	case o.Fault == Expired:
		refuse(w, r, http.StatusConflict, "StatusConflict", "The download has expired.")
	case o.Fault == Redirect:
		http.Redirect(w, r, o.RedirectTo+r.RequestURI, http.StatusTemporaryRedirect)
	default:
		out := compress(w, cmp.Or(o.Encoding, r.Header.Get("Accept-Encoding"), "identity"))
		if !d.send(out, start, count, columns, o) {
			_ = out.Flush()
			if _ = http.NewResponseController(w).Flush(); o.Fault == Hang {
				<-r.Context().Done()
			}
			panic(http.ErrAbortHandler)
		}
		_ = out.Close()
	}
}

// send writes rows, and reports whether the reply is to end in good order.
func (d *session) send(w io.Writer, start, count int, columns []int, o Options) bool {
	var e Encoder
	out, picked := bufio.NewWriterSize(w, 64<<10), make([]Value, len(columns))
	defer out.Flush()
	for i := start; i < start+count && (o.Fault != ShortCount || i < o.Row); i++ {
		row := d.rows.At(i)
		for n, column := range columns {
			picked[n] = row[column]
		}
		record := e.Record(picked)
		switch {
		case o.Fault == LostRow && i == o.Row+2, o.Fault == Hang && i == o.Row:
			return false
		case i != o.Row:
		case o.Fault == Reset:
			_, _ = out.Write(record[:len(record)/2])
			return false
		case o.Fault == EarlyEnd:
			return true
		case o.Fault == LostRow:
			continue
		case o.Fault == ExtraRow:
			_, _ = out.Write(record)
			record = e.Record(picked)
		case o.Fault == FlippedBit:
			record[e.valuesEnd-1] ^= 2
		}
		if _, err := out.Write(record); err != nil {
			return false
		}
	}
	if o.Fault == WrongTotal {
		e.total++
	}
	if o.Fault != NoFooter {
		_, _ = out.Write(e.Footer(o.Metrics))
	}
	return true
}

type compressor interface {
	io.WriteCloser
	Flush() error
}

type uncompressed struct{ io.Writer }

func (uncompressed) Close() error { return nil }
func (uncompressed) Flush() error { return nil }

func compress(w http.ResponseWriter, encoding string) compressor {
	w.Header().Set("Content-Encoding", encoding)
	switch encoding {
	case "deflate":
		z, _ := zlib.NewWriterLevel(w, zlib.BestSpeed) // the options are valid
		return z
	case "zstd":
		z, _ := zstd.NewWriter(w, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithEncoderConcurrency(1))
		return z
	case "x-snappy-framed":
		return snappy.NewBufferedWriter(w)
	case "x-lz4-frame", "x-odps-lz4-frame":
		return lz4.NewWriter(w)
	}
	return uncompressed{w}
}
