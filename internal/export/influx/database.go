package influx

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"strconv"
	"strings"

	"github.com/hopsight/hopsight/internal/config"
	"github.com/hopsight/hopsight/internal/export/deliver"
)

// DefaultDatabase takes the points unless the config names another.
const DefaultDatabase = "hopsight"

// Database is where points go: a database of InfluxDB 1, or a bucket of 2.
type Database struct {
	settings config.InfluxDB
	client   *deliver.Client
	path     string
	query    url.Values
}

// NewDatabase reads the secrets, and does not yet call the server.
func NewDatabase(settings config.InfluxDB) (*Database, error) {
	client, err := deliver.NewClient(settings.Endpoint, "Token")
	if err != nil {
		return nil, err
	}
	db := &Database{settings: settings, client: client.Under("api/v2/write", "api/v2", "write"), path: "api/v2/write", query: url.Values{}}
	if settings.Bucket == "" {
		db.path, db.settings.Database = "write", cmp.Or(settings.Database, DefaultDatabase)
	}
	for key, value := range map[string]string{"db": db.settings.Database, "rp": settings.RetentionPolicy, "org": settings.Org, "bucket": settings.Bucket} {
		if value != "" {
			db.query.Set(key, value)
		}
	}
	return db, nil
}

// Clear drops this database, and no other, and makes it anew.
func (db *Database) Clear(ctx context.Context) error {
	if db.settings.Bucket != "" {
		return errors.New("only a database of InfluxDB 1 can be cleared, not a bucket")
	}
	if err := db.manage(ctx, "DROP"); err != nil {
		return err
	}
	return db.manage(ctx, "CREATE")
}

var identifierEscapes = strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`)

func (db *Database) manage(ctx context.Context, verb string) error {
	statement := verb + ` DATABASE "` + identifierEscapes.Replace(db.settings.Database) + `"`
	body, err := db.client.Post(ctx, "query", nil, "application/x-www-form-urlencoded", []byte(url.Values{"q": {statement}}.Encode()))
	var answer struct{ Results []struct{ Error string } }
	switch {
	case err != nil:
	case json.Unmarshal(body, &answer) != nil || len(answer.Results) != 1:
		err = errors.New("the answer is not InfluxDB's")
	case answer.Results[0].Error != "": // a statement that fails is still a 200
		err = errors.New(answer.Results[0].Error)
	}
	if err != nil {
		return fmt.Errorf("%s on %s: %w", statement, db.client.Host(), err)
	}
	return nil
}

// write sends whole lines. Sending them twice does no harm, as a point
// replaces one with the same tags and time.
func (db *Database) write(ctx context.Context, lines []byte) error {
	post := func() (*deliver.StatusError, error) {
		_, err := db.client.Post(ctx, db.path, db.query, "text/plain; charset=utf-8", lines)
		status, _ := errors.AsType[*deliver.StatusError](err)
		return status, err
	}
	status, err := post()
	if status != nil && status.Code == http.StatusNotFound && status.Find(noDatabase) != nil && db.settings.Bucket == "" {
		if err := db.manage(ctx, "CREATE"); err != nil {
			return err
		}
		status, err = post()
	}
	switch {
	case status != nil && status.Find(handedOff) != nil:
		return nil
	case status == nil || !status.BlamesData():
		return err
	}
	count := bytes.Count(lines, []byte("\n"))
	if status.Code == http.StatusRequestEntityTooLarge && count > 1 {
		return db.writeHalves(ctx, lines)
	}
	return &deliver.Refusal{Count: refusedCount(status, uint64(count)), Err: err}
}

func (db *Database) writeHalves(ctx context.Context, lines []byte) error {
	middle := bytes.LastIndexByte(lines[:len(lines)/2], '\n') + 1
	if middle == 0 {
		middle = bytes.IndexByte(lines, '\n') + 1
	}
	var refused deliver.Refusal
	for _, half := range [][]byte{lines[:middle], lines[middle:]} {
		err := db.write(ctx, half)
		if r, ok := errors.AsType[*deliver.Refusal](err); ok {
			refused.Count, refused.Err = refused.Count+r.Count, r.Err
		} else if err != nil {
			return err
		}
	}
	if refused.Err != nil {
		return &refused
	}
	return nil
}

var (
	noDatabase   = regexp.MustCompile(`database not found`)
	partialWrite = regexp.MustCompile(`partial write.* dropped=([1-9]\d*)`)
	// A cluster of InfluxDB 1 says this of points that it has queued for a node that is behind.
	handedOff = regexp.MustCompile(`hinted handoff queue not empty`)
)

// refusedCount takes all to be lost unless the server says how many were.
func refusedCount(answer *deliver.StatusError, all uint64) uint64 {
	if match := answer.Find(partialWrite); match != nil {
		if n, err := strconv.ParseUint(match[1], 10, 64); err == nil {
			return min(n, all)
		}
	}
	return all
}
