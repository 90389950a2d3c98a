package config

import (
	"errors"
	"strconv"
	"time"

	"github.com/hopsight/hopsight/internal/config/strict"
	"github.com/hopsight/hopsight/internal/units"
)

// InfluxDB is the "influxdb" section. A zero field takes its default.
type InfluxDB struct {
	Endpoint
	// Database and RetentionPolicy are for the 1.x API, Org and Bucket for 2.x.
	Database, RetentionPolicy string
	Org, Bucket               string
	// NoFlows leaves out the measurement whose series grow with the hosts.
	NoFlows bool
	// GEANT adds the points of GÉANT's int-collector.
	GEANT      bool
	FlushEvery time.Duration
	MaxQueue   int64
}

func (c *Config) readInfluxDB(v strict.Value) error {
	db, flows := &InfluxDB{}, true
	err := db.readWith(v, strict.Fields{
		"database":         strict.Text(&db.Database),
		"retention_policy": strict.Text(&db.RetentionPolicy),
		"org":              strict.Text(&db.Org),
		"bucket":           strict.Text(&db.Bucket),
		"flows":            strict.Bool(&flows),
		"geant":            strict.Bool(&db.GEANT),
		"flush_every":      strict.Positive(&db.FlushEvery, strict.Duration),
		"max_queue":        strict.Parsed(&db.MaxQueue, parseMaxQueue),
	})
	switch {
	case err != nil:
		return err
	case db.Bucket != "" && db.Database+db.RetentionPolicy != "":
		return v.Errorf("bucket is for InfluxDB 2, and database and retention_policy for InfluxDB 1: give one kind")
	case db.Org != "" && db.Bucket == "":
		return v.Errorf("org needs a bucket")
	}
	db.NoFlows, c.InfluxDB = !flows, db
	return nil
}

func parseMaxQueue(text string) (int64, error) {
	size, err := units.ParseSize(text)
	if err == nil && size < 4_000_000 {
		err = errors.New("is less than 4MB")
	}
	return size, err
}

// influxText is an [InfluxDB] in the shape of its file.
type influxText struct {
	Endpoint        `yaml:",inline"`
	Database        string `yaml:"database,omitempty"`
	RetentionPolicy string `yaml:"retention_policy,omitempty"`
	Org             string `yaml:"org,omitempty"`
	Bucket          string `yaml:"bucket,omitempty"`
	Flows           bool   `yaml:"flows"`
	GEANT           bool   `yaml:"geant,omitempty"`
	FlushEvery      string `yaml:"flush_every,omitempty"`
	MaxQueue        string `yaml:"max_queue,omitempty"`
}

func (db *InfluxDB) text() *influxText {
	if db == nil {
		return nil
	}
	t := &influxText{
		Endpoint: db.Endpoint, Database: db.Database, RetentionPolicy: db.RetentionPolicy, Org: db.Org, Bucket: db.Bucket,
		Flows: !db.NoFlows, GEANT: db.GEANT,
	}
	if db.FlushEvery != 0 {
		t.FlushEvery = units.ExactDuration(db.FlushEvery)
	}
	if db.MaxQueue != 0 {
		t.MaxQueue = strconv.FormatInt(db.MaxQueue, 10) + "B"
	}
	return t
}
