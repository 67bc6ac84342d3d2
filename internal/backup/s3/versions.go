package s3

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/minio/minio-go/v7"

	"github.com/anillodb/anillo/internal/backup/repo"
)

// Earlier implements repo.Versioned.
func (b *Bucket) Earlier(ctx context.Context, prefix string) (map[string][]repo.Version, error) {
	root := strings.TrimPrefix(b.prefix+"/", "/")
	options := minio.ListObjectsOptions{Prefix: root + prefix, Recursive: true, WithVersions: true, MaxKeys: b.pageSize}
	earlier := map[string][]repo.Version{}
	for object := range b.client.ListObjectsIter(ctx, b.bucket, options) {
		if object.Err != nil {
			return nil, object.Err
		}
		if !object.IsLatest && !object.IsDeleteMarker {
			name := strings.TrimPrefix(object.Key, root)
			earlier[name] = append(earlier[name], repo.Version{ID: object.VersionID, Size: object.Size})
		}
	}
	for _, versions := range earlier {
		slices.Reverse(versions) // S3 lists the newest first
	}
	return earlier, ctx.Err()
}

// LockedUntil implements repo.Versioned. A lock in governance mode does not count: an intruder may lift it.
func (b *Bucket) LockedUntil(ctx context.Context, name string) (time.Time, error) {
	mode, until, err := b.client.GetObjectRetention(ctx, b.bucket, b.key(name), "")
	switch minio.ToErrorResponse(err).Code {
	case "NoSuchObjectLockConfiguration", "ObjectLockConfigurationNotFoundError", "InvalidRequest", "NotImplemented":
		return time.Time{}, nil // the object, the bucket or the store has no locks
	}
	if err != nil || *mode != minio.Compliance || until == nil {
		return time.Time{}, err
	}
	return *until, nil
}
