// Package maxcompute is a stand-in for the service, which cannot run locally: its router, its list of
// partitions and its Tunnel downloads. It checks signatures, can inject faults, and shares no code with the client.
package maxcompute

import (
	"encoding/json"
	"encoding/xml"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"strings"
	"sync"
)

// A Column has a type in Hive's spelling.
type Column struct {
	Name string `json:"name"`
	Type string `json:"type"`
}

// A Table holds rows by partition, such as ds=1,region=eu. Without Keys its one partition is "".
type Table struct {
	Columns, Keys []Column
	Partitions    map[string]Rows
}

// Rows are made when they are asked for, so a large table takes no memory.
type Rows struct {
	Count int
	At    func(i int) []Value
}

// List returns the given rows.
func List(rows ...[]Value) Rows { return Rows{len(rows), func(i int) []Value { return rows[i] }} }

// A Server listens on two loopback ports, as the service has two endpoints.
type Server struct {
	// Service and Tunnel are the URLs of the endpoints.
	Service, Tunnel string
	listeners       []*httptest.Server

	mu       sync.Mutex
	keys     map[string]Key
	tables   map[string]*Table
	sessions []*session
	options  Options
	requests []Request
}

// A Request is one whose signature was good.
type Request struct {
	KeyID, Resource string
	// V4 tells the version of its signature.
	V4 bool
}

// Start starts a server that accepts the given keys.
func Start(keys ...Key) *Server {
	s := &Server{tables: map[string]*Table{}}
	s.Accept(keys...)
	service, tunnel := http.NewServeMux(), http.NewServeMux()
	service.HandleFunc("GET /projects/{project}/tunnel", s.route)
	service.HandleFunc("GET /projects/{project}/tables/{table}", s.listPartitions)
	tunnel.HandleFunc("POST /projects/{project}/tables/{table}", s.openSession)
	tunnel.HandleFunc("GET /projects/{project}/tables/{table}", s.useSession)
	s.listeners = []*httptest.Server{httptest.NewServer(http.StripPrefix("/api", s.authenticate(service))), httptest.NewServer(s.authenticate(tunnel))}
	s.Service, s.Tunnel = s.listeners[0].URL+"/api", s.listeners[1].URL
	return s
}

// Stop ends the server.
func (s *Server) Stop() {
	for _, listener := range s.listeners {
		listener.CloseClientConnections()
		listener.Close()
	}
}

// Accept replaces the keys that it accepts.
func (s *Server) Accept(keys ...Key) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.keys = map[string]Key{}
	for _, key := range keys {
		s.keys[key.ID] = key
	}
}

// Put adds or replaces the table project.name.
func (s *Server) Put(name string, t *Table) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.tables[strings.ToLower(name)] = t
}

// Requests returns those since the last call.
func (s *Server) Requests() []Request {
	s.mu.Lock()
	defer s.mu.Unlock()
	requests := s.requests
	s.requests = nil
	return requests
}

// refuse answers in XML at the service endpoint, and in JSON at the Tunnel's.
func refuse(w http.ResponseWriter, r *http.Request, status int, code, message string) {
	w.Header().Set("X-Odps-Request-Id", "r-"+strconv.Itoa(status))
	w.WriteHeader(status)
	type Error struct{ Code, Message string }
	if strings.HasPrefix(r.RequestURI, "/api/") {
		_ = xml.NewEncoder(w).Encode(Error{code, message})
	} else {
		_ = json.NewEncoder(w).Encode(Error{code, message})
	}
}

func (s *Server) table(w http.ResponseWriter, r *http.Request) *Table {
	s.mu.Lock()
	defer s.mu.Unlock()
	t := s.tables[strings.ToLower(r.PathValue("project")+"."+r.PathValue("table"))]
	if t == nil {
		refuse(w, r, http.StatusNotFound, "NoSuchTable", "The specified table name does not exist.")
	}
	return t
}

func (s *Server) route(w http.ResponseWriter, _ *http.Request) {
	if route := s.current().Route; route != "" {
		fmt.Fprint(w, route)
	} else {
		fmt.Fprint(w, strings.TrimPrefix(s.Tunnel, "http://"))
	}
}

// pageSize is small, so that every list of a few partitions has several pages.
const pageSize = 2

func (s *Server) listPartitions(w http.ResponseWriter, r *http.Request) {
	t := s.table(w, r)
	if t == nil {
		return
	}
	if len(t.Keys) == 0 {
		refuse(w, r, http.StatusBadRequest, "InvalidParameter", "The table is not partitioned.")
		return
	}
	type Column struct {
		Name  string `xml:",attr"`
		Value string `xml:",attr"`
	}
	type Partition struct{ Column []Column }
	type Partitions struct {
		Marker    string
		Partition []Partition
	}
	var page Partitions
	specs := slices.Sorted(maps.Keys(t.Partitions))
	from, _ := slices.BinarySearch(specs, r.FormValue("marker"))
	if specs = specs[from:]; len(specs) > pageSize {
		specs, page.Marker = specs[:pageSize], specs[pageSize]
	}
	for _, spec := range specs {
		var p Partition
		for part := range strings.SplitSeq(spec, ",") {
			name, value, _ := strings.Cut(part, "=")
			p.Column = append(p.Column, Column{name, value})
		}
		page.Partition = append(page.Partition, p)
	}
	_ = xml.NewEncoder(w).Encode(page)
}
