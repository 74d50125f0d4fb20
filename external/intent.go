package external

import (
	"encoding/json"
	"fmt"
	"strings"

	"sluice/catalog"
	"sluice/credentials"
)

// An Intent is what the journal holds of a write: enough for another gateway to finish or undo it.
type Intent struct {
	// Place is the prefix that the write has the lease on, and Folder the one that all its objects are under.
	Place  credentials.Place `json:"place"`
	Folder string            `json:"folder"`
	// Credential opens the store. It is empty if a session's own keys did.
	Credential string `json:"credential,omitempty"`
	// Backend may go on writing after the gateway has died.
	Backend string `json:"backend,omitempty"`

	// Swept means that the objects of an undone write have been deleted at least once.
	Swept bool `json:"swept,omitempty"`

	Rows int64 `json:"rows,omitempty"`
	// Replaced are the paths to delete.
	Replaced []string `json:"replaced,omitempty"`
	// Recent are those of them that an upload which was given up, and tried again, could still bring back.
	Recent []string `json:"recent,omitempty"`
	// Staged is an object of Size bytes that takes the name Named after the decision. Overwrites means that the name was in use.
	Staged     string `json:"staged,omitempty"`
	Size       int64  `json:"size,omitempty"`
	Named      string `json:"named,omitempty"`
	Overwrites bool   `json:"overwrites,omitempty"`
}

// An entry is a write of the journal, decoded.
type entry struct {
	catalog.Write
	Intent
}

func decode(w catalog.Write) (*entry, error) {
	e := &entry{Write: w}
	if err := json.Unmarshal([]byte(w.Detail), &e.Intent); err != nil {
		return nil, fmt.Errorf("the journal's entry %s is damaged: %w", w.ID, err)
	}
	return e, nil
}

func (e *entry) encode() {
	detail, _ := json.Marshal(e.Intent) // it holds only strings and numbers
	e.Detail = string(detail)
}

// owns reports whether the write made the object at a path.
func (e *entry) owns(path string) bool { return strings.Contains(path, e.ID) }

// staging is the folder of the objects that the write has yet to name. Readers of Hive layouts ignore it.
func (e *entry) staging() string { return e.Folder + "_sluice-" + e.ID + "/" }
