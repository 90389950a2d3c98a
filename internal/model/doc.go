// Package model is the vocabulary that every other package shares.
//
// Decoders turn wire bytes into a [Sighting] of one packet, or straight into
// rows when the sender has already counted. Sightings are joined into a
// [Journey], and journeys are rolled up into a [Batch] of the five records:
// [FlowRow], [PortRow], [Event], [Journey] and [Coverage]. Analysis reads only
// batches, judges each [Objective], and writes an [Incident].
package model
