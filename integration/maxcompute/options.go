package maxcompute

// Options change how the server answers.
type Options struct {
	// Route replaces the router's answer.
	Route string
	// Encoding replaces the compression that the client asks for. It may be "identity".
	Encoding string
	// Polls is how often a new session is reported to be initiating.
	Polls int
	// Metrics adds the server's metrics to each footer.
	Metrics bool

	// Fault strikes each request for rows that reaches the row numbered Row, from 0. If Times is set, it
	// strikes only so often.
	Fault      Fault
	Row, Times int
	RedirectTo string
}

// A Fault is a way for a download to go wrong.
type Fault uint8

// The faults.
const (
	None        Fault = iota
	Reset             // the connection breaks in the middle of the row
	EarlyEnd          // the reply ends in good order before the row, with no footer
	NoFooter          // the reply ends in good order after its last row
	ShortCount        // a good footer comes before the row
	ExtraRow          // the row comes twice, and the footer counts it
	LostRow           // the row is left out, and then the connection breaks
	FlippedBit        // a bit of the row changes on the way
	WrongTotal        // the footer's checksum is wrong
	Hang              // nothing more comes from the row on, until the client leaves
	NoAnswer          // the connection closes before any reply
	Unavailable       // 503
	Throttled         // 429
	Expired           // the session has ended
	Redirect          // 307, to RedirectTo
)

// Set replaces the options.
func (s *Server) Set(o Options) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.options = o
}

func (s *Server) current() Options {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.options
}

// forRange returns the options for a request for rows, with no fault unless it strikes there.
func (s *Server) forRange(start, count int) Options {
	s.mu.Lock()
	defer s.mu.Unlock()
	o := s.options
	if o.Row < start || o.Row >= start+count {
		o.Fault = None
	} else if s.options.Times--; o.Times == 1 {
		s.options.Fault = None
	}
	return o
}
