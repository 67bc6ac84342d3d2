// Package sstable writes and reads SSTables: immutable files of partitions in key order.
// docs/formats/sstable.md gives the bytes.
//
// A file is a run of checksummed blocks. Data blocks hold entries, packed to compress well;
// filter blocks hold Bloom filters, and one tree of index blocks leads to each kind. An open file
// keeps only its metadata in memory; every other block passes through the Cache.
// Neither writing nor reading holds more than a few blocks, however large the file or a partition.
//
// A read that must wait for the disk first leaves its connection (see package inline). One that
// the block cache or the page cache can answer does not.
//
// No byte is used before its checksum is checked, so damage shows as a *CorruptError and never as
// a wrong row. A Reader is safe for concurrent use; a cursor is not.
package sstable
