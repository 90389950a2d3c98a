package query

import (
	"encoding/base64"
	"fmt"
	"slices"

	"github.com/hopsight/hopsight/internal/model"
)

// Page says how much of a list an answer holds.
type Page struct {
	// How many items there are on all pages.
	Total int `json:"total"`
	// The cursor of the next page, if there is one.
	Next string `json:"next,omitempty"`
}

// A cursor pins the range, so that "15m" means the same on every page.
const cursorFormat = "%d %d %d"

func (a *asking) parseCursor() error {
	if !a.given("cursor") {
		return nil
	}
	text, err := base64.RawURLEncoding.DecodeString(a.params.Get("cursor"))
	var span model.Span
	if err == nil {
		_, err = fmt.Sscanf(string(text), cursorFormat, &a.offset, &span.Start, &span.End)
	}
	if err != nil || a.offset < 0 || a.offset > MaxOffset || span.End < span.Start || span.Duration() < 0 {
		return mistake("cursor", "it is not the page.next of an earlier answer")
	}
	a.span, a.endless = span, a.endless && !a.state.Live
	return nil
}

// paged cuts the page that was asked for from the first items of a sorted
// list that is total long.
func paged[T any](a *asking, items []T, total int) ([]T, Page) {
	page, end := Page{Total: total}, a.offset+a.limit
	if end < total && end > MaxOffset {
		a.truncate(MaxOffset, "items to page through")
	} else if end < total {
		page.Next = base64.RawURLEncoding.EncodeToString(fmt.Appendf(nil, cursorFormat, end, a.span.Start, a.span.End))
	}
	return items[min(a.offset, len(items)):min(end, len(items))], page
}

// firsts keeps the first n of any number of items, in bounded memory.
type firsts[T any] struct {
	n       int
	compare func(a, b *T) int
	items   []*T
	last    *T // once n are known, the last of them
	total   int
}

// offer keeps a clone of item, if it could be among the first.
func (f *firsts[T]) offer(item *T, clone func(*T) T) {
	if f.total++; f.last != nil && f.compare(item, f.last) >= 0 {
		return
	}
	if f.items = append(f.items, new(clone(item))); len(f.items) > 2*f.n {
		f.last = f.sorted()[f.n-1]
	}
}

func (f *firsts[T]) sorted() []*T {
	slices.SortStableFunc(f.items, f.compare)
	f.items = f.items[:min(f.n, len(f.items))]
	return f.items
}

func head[T any](items []T, n int) []T { return items[:min(n, len(items))] }
