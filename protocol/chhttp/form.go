package chhttp

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"maps"
	"mime"
	"mime/multipart"
	"net/http"
	"slices"
	"strings"
)

// formMemory is how much of a form's files is held in memory. The rest waits in temporary files.
const formMemory = 4 << 20

// A Form is a multipart body: fields, which act as the URL's parameters do, and
// files, which are external tables. The query may come after the files, so the
// whole form is taken in before any of it is sent on.
type Form struct {
	Fields Params
	form   *multipart.Form
}

// ReadForm takes in a body of up to limit bytes. It returns nil if the body is no form.
func (r *Request) ReadForm(limit int) (*Form, error) {
	contentType := r.Header.Get("Content-Type")
	if !strings.HasPrefix(contentType, "multipart/form-data") {
		return nil, nil
	}
	_, options, _ := mime.ParseMediaType(contentType) // without a boundary, reading fails
	form, err := multipart.NewReader(http.MaxBytesReader(nil, r.Body, int64(limit)), options["boundary"]).ReadForm(formMemory)
	if _, over := errors.AsType[*http.MaxBytesError](err); over || errors.Is(err, multipart.ErrMessageTooLarge) {
		return nil, fmt.Errorf("%w: the form passes limits.upload_size, 1000 parts or 10 MB of fields", ErrTooLarge)
	} else if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrMalformed, err)
	}
	f := &Form{form: form}
	for _, name := range slices.Sorted(maps.Keys(form.Value)) {
		for _, value := range form.Value[name] {
			f.Fields = append(f.Fields, Param{name, value})
		}
	}
	return f, nil
}

// Names returns those of the fields and of the files.
func (f *Form) Names() []string {
	return slices.AppendSeq(slices.Collect(maps.Keys(f.form.Value)), maps.Keys(f.form.File))
}

// Encode returns a function that writes the form, and gives the request its new boundary.
func (f *Form) Encode(r *Request) func(io.Writer) error {
	boundary := multipart.NewWriter(nil).Boundary()
	r.Header.Set("Content-Type", "multipart/form-data; boundary="+boundary)
	return func(sink io.Writer) error {
		w := multipart.NewWriter(sink)
		err := w.SetBoundary(boundary)
		for _, field := range f.Fields {
			err = cmp.Or(err, w.WriteField(field.Name, field.Value))
		}
		for name, files := range f.form.File {
			for _, file := range files {
				err = cmp.Or(err, writeFile(w, name, file))
			}
		}
		if err != nil {
			return err
		}
		return w.Close()
	}
}

func writeFile(w *multipart.Writer, name string, header *multipart.FileHeader) error {
	file, err := header.Open()
	if err != nil {
		return err
	}
	defer file.Close()
	part, err := w.CreateFormFile(name, "data")
	if err == nil {
		_, err = io.Copy(part, file)
	}
	return err
}

// Close removes the temporary files.
func (f *Form) Close() { _ = f.form.RemoveAll() }
