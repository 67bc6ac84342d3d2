// Package hostfs is what backups need of the operating system's files beyond
// package vfs: links, owners, and scratch files that no kill can leave behind.
package hostfs

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
)

// maxLinks is how many symbolic links in a row are followed.
const maxLinks = 40

// Resolve returns the absolute path that a restore must replace so that path leads
// to the result: that of a symbolic link's target, which need not exist.
func Resolve(path string) (string, error) {
	target, err := filepath.Abs(path)
	if err != nil {
		return "", err
	}
	for range maxLinks {
		info, err := os.Lstat(target)
		if errors.Is(err, fs.ErrNotExist) {
			return target, nil
		} else if err != nil || info.Mode()&fs.ModeSymlink == 0 {
			return target, err
		}
		next, err := os.Readlink(target)
		if err != nil {
			return "", err
		}
		// A relative link starts from the folder that it is really in.
		dir, err := filepath.EvalSymlinks(filepath.Dir(target))
		if err != nil {
			return "", err
		}
		if !filepath.IsAbs(next) {
			next = filepath.Join(dir, next)
		}
		target = filepath.Clean(next)
	}
	return "", fmt.Errorf("%s leads through more than %d symbolic links", path, maxLinks)
}

// Inherit gives a file, or a folder with all that is in it, the owner and the mode
// of the one at old, which it is to replace. If there is none, root gives it to the owner of old's folder.
func Inherit(replacement, old string) error {
	var paths []string
	err := filepath.WalkDir(replacement, func(path string, _ fs.DirEntry, err error) error {
		paths = append(paths, path)
		return err
	})
	if err != nil {
		return err
	}
	// A folder goes last, so that its new owner cannot swap what is still to be changed.
	slices.Reverse(paths)
	model, err := os.Stat(old)
	if errors.Is(err, fs.ErrNotExist) {
		return HandOver(filepath.Dir(old), paths...)
	} else if err != nil {
		return err
	}
	if err := os.Chmod(replacement, model.Mode()&(fs.ModePerm|fs.ModeSetgid)); err != nil {
		return err
	}
	for _, path := range paths {
		if err := chownLike(path, model); err != nil {
			return fmt.Errorf("cannot keep the owner of %s: %w; restore as that user, or as root", old, err)
		}
	}
	return nil
}

// HandOver gives what root has written in a folder to that folder's owner, who could not read it otherwise.
func HandOver(dir string, paths ...string) error {
	if os.Geteuid() != 0 {
		return nil
	}
	model, err := os.Stat(dir)
	for _, path := range paths {
		if err == nil {
			err = chownLike(path, model)
		}
	}
	return err
}
