package main

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"compress/gzip"
	"fmt"
	"slices"
	"time"
)

// archive packs one folder: as a zip file for Windows, and otherwise as tar.gz.
func archive(b *build, c contents) (file, error) {
	files := slices.Concat(c.manual, []file{
		{name: "LICENSE", data: c.setup["LICENSE"]},
		{name: "NOTICES.txt", data: c.notices},
		{name: "hopsight.yaml", data: c.setup["hopsight.yaml"]},
		{name: "completions/hopsight.bash", data: c.bash},
		{name: "completions/_hopsight", data: c.zsh},
		{name: "completions/hopsight.fish", data: c.fish},
		{name: "completions/hopsight.ps1", data: c.powershell},
	})
	name := fmt.Sprintf("hopsight_%s_%s_%s", b.version, b.system, b.arch)
	if b.system == "windows" {
		files = append(files, file{name: "hopsight.exe", data: b.program, executable: true})
		data, err := zipped(under(name, files...), b.time)
		return file{name: name + ".zip", data: data}, err
	}
	files = append(files, file{name: "hopsight", data: b.program, executable: true})
	files = append(files, under("man", c.manPages...)...)
	if b.system == "linux" {
		for _, name := range []string{"hopsight.service", "hopsight-agent.service", "hopsight.sysusers"} {
			files = append(files, file{name: "systemd/" + name, data: c.setup[name]})
		}
	}
	data, err := tarred(under(name, files...), b.time)
	return file{name: name + ".tar.gz", data: gzipped(data)}, err
}

func tarred(files []file, at time.Time) ([]byte, error) {
	var packed bytes.Buffer
	w := tar.NewWriter(&packed)
	for _, f := range files {
		if err := w.WriteHeader(&tar.Header{Name: f.name, Size: int64(len(f.data)), Mode: int64(f.mode()), ModTime: at}); err != nil {
			return nil, err
		}
		if _, err := w.Write(f.data); err != nil {
			return nil, err
		}
	}
	err := w.Close()
	return packed.Bytes(), err
}

func zipped(files []file, at time.Time) ([]byte, error) {
	var packed bytes.Buffer
	w := zip.NewWriter(&packed)
	for _, f := range files {
		header := &zip.FileHeader{Name: f.name, Method: zip.Deflate, Modified: at.UTC()}
		header.SetMode(f.mode())
		entry, err := w.CreateHeader(header)
		if err != nil {
			return nil, err
		}
		if _, err := entry.Write(f.data); err != nil {
			return nil, err
		}
	}
	err := w.Close()
	return packed.Bytes(), err
}

// gzipped records no name or time, and compresses as hard as Debian's policy asks.
func gzipped(data []byte) []byte {
	var packed bytes.Buffer
	w, _ := gzip.NewWriterLevel(&packed, gzip.BestCompression) // the level is valid, and a buffer cannot fail
	_, _ = w.Write(data)
	_ = w.Close()
	return packed.Bytes()
}
