package cli

import (
	"bufio"
	"errors"

	"github.com/spf13/cobra"

	"github.com/anillodb/anillo/internal/storage/sstable"
	"github.com/anillodb/anillo/internal/vfs"
)

// dumpCacheBytes is room for the index blocks on the way to any data block.
const dumpCacheBytes = 16 << 20

func newSSTable() *cobra.Command {
	cmd := &cobra.Command{Use: "sstable", Short: "Look inside SSTable files, without a node"}
	cmd.AddCommand(&cobra.Command{
		Use:   "dump FILE",
		Short: "Print an SSTable as JSON",
		Long: `Print an SSTable as JSON: its metadata, then each partition with a line for each entry,
tombstones included. Timestamps are microseconds, as in USING TIMESTAMP.`,
		Example: `  anillo sstable dump anillo-data/storage/sstables/shop.orders-000012.sst
  anillo sstable dump FILE | jq '.partitions[].key'`,
		Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			file, err := sstable.Open(vfs.OS, args[0], sstable.NewCache(dumpCacheBytes))
			if err != nil {
				return err
			}
			defer file.Close()
			w := bufio.NewWriter(cmd.OutOrStdout())
			return errors.Join(dump(cmd.Context(), w, file), w.Flush())
		},
	})
	return cmd
}
