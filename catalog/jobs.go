package catalog

import (
	"context"
	"time"
)

var jobSchema = []string{
	`CREATE TABLE jobs (
		id VARCHAR(64) NOT NULL PRIMARY KEY, backend VARCHAR(255) NOT NULL, user_name VARCHAR(255) NOT NULL, statement TEXT NOT NULL,
		state VARCHAR(16) NOT NULL, row_count BIGINT NOT NULL, byte_count BIGINT NOT NULL, began BIGINT NOT NULL, seen BIGINT NOT NULL,
		failure TEXT NOT NULL, gateway VARCHAR(255) NOT NULL, process VARCHAR(64) NOT NULL, expires BIGINT NOT NULL)`,
	`CREATE INDEX jobs_by_state ON jobs (state)`,
}

// The states of a job.
const (
	Running     = "running"
	Finished    = "finished"
	Failed      = "failed"
	Cancelled   = "cancelled"
	Interrupted = "interrupted"
)

// keptJobs is how many jobs the history holds.
const keptJobs = 10_000

// A Job is a transfer, running or past.
type Job struct {
	ID, Backend, User, Statement, State string
	Rows, Bytes                         int64
	// Began and Seen are the first and the last time that it was recorded, in Unix milliseconds.
	Began, Seen int64
	Failure     string
}

// BeginJob adds a job to the history.
func (c *Catalog) BeginJob(ctx context.Context, h Holder, j Job, lease time.Duration) error {
	return c.step(ctx, h, func(s step) error {
		err := s.exec(`DELETE FROM jobs WHERE state <> ? AND id < (SELECT id FROM (SELECT id FROM jobs ORDER BY id DESC LIMIT 1 OFFSET ?) AS oldest)`, Running, keptJobs)
		if err != nil {
			return err
		}
		return s.exec(`INSERT INTO jobs VALUES (?, ?, ?, ?, ?, 0, 0, ?, ?, '', ?, ?, ?)`,
			j.ID, j.Backend, j.User, j.Statement, Running, s.now, s.now, h.Gateway, h.Process, s.now+lease.Milliseconds())
	})
}

// UpdateJob records a job's state, counts and failure.
func (c *Catalog) UpdateJob(ctx context.Context, h Holder, j Job, lease time.Duration) error {
	return c.step(ctx, h, func(s step) error {
		return s.exec(`UPDATE jobs SET state = ?, row_count = ?, byte_count = ?, failure = ?, seen = ?, expires = ? WHERE id = ?`,
			j.State, j.Rows, j.Bytes, j.Failure, s.now, s.now+lease.Milliseconds(), j.ID)
	})
}

// Jobs returns the newest of a backend's jobs first: those of a user, or with no name everyone's.
func (c *Catalog) Jobs(ctx context.Context, backend, user string, limit int) ([]Job, error) {
	return list(ctx, c.db, func(j *Job) []any {
		return []any{&j.ID, &j.User, &j.Statement, &j.State, &j.Rows, &j.Bytes, &j.Began, &j.Seen, &j.Failure}
	}, `SELECT id, user_name, statement, state, row_count, byte_count, began, seen, failure FROM jobs
		WHERE backend = ? AND ? IN ('', user_name) ORDER BY state <> ?, began DESC, id DESC LIMIT ?`, backend, user, Running, limit)
}

// tidyJobs ends the jobs of gateways that have died. One whose write, which has its id, was decided has had its effect.
func (s step) tidyJobs() error {
	err := s.exec(`UPDATE jobs SET state = ? WHERE state = ? AND `+lapsed+` AND id IN (SELECT id FROM writes WHERE decided > 0)`, Finished, Running, s.now, s.Gateway, s.Process)
	if err != nil {
		return err
	}
	return s.exec(`UPDATE jobs SET state = ?, failure = 'its gateway stopped' WHERE state = ? AND `+lapsed, Interrupted, Running, s.now, s.Gateway, s.Process)
}

// FinishJob records that recovery has completed the write of a job that had not known of its commit.
func (c *Catalog) FinishJob(ctx context.Context, h Holder, id string, rows int64) error {
	return c.step(ctx, h, func(s step) error {
		return s.exec(`UPDATE jobs SET state = ?, row_count = ?, failure = '' WHERE id = ?`, Finished, rows, id)
	})
}
