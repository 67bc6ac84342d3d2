//go:build linux

package main

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

// newVolume mounts a new file system with this many bytes free, for as long as the trial lasts.
func (t *trial) newVolume(name string, capacity int64) (string, error) {
	dir := filepath.Join(t.dir, name)
	if err := os.Mkdir(dir, 0o755); err != nil {
		return "", err
	}
	// The file system keeps some of its image for itself. Ballast takes what is left over.
	const overhead = 96 << 20
	if err := t.mount(dir+".img", dir, capacity+capacity/32+overhead); err != nil {
		return "", fmt.Errorf("cannot mount a volume, which needs root, a loop device and mkfs.ext4: %w", err)
	}
	free, err := freeSpace(dir)
	if err != nil {
		return "", err
	}
	ballast, err := os.Create(filepath.Join(dir, "ballast"))
	if err != nil {
		return "", err
	}
	defer ballast.Close()
	return dir, os.NewSyscallError("fallocate", unix.Fallocate(int(ballast.Fd()), 0, 0, free-capacity))
}

func (t *trial) mount(image, dir string, size int64) error {
	// These take no context: one that was cut short could leave a loop device behind.
	_, err := output(exec.Command("mkfs.ext4", "-q", "-m0", "-b4096", "-N16384", "-Jsize=32", "-Elazy_itable_init=0", image, fmt.Sprint(size>>10, "k")))
	if err != nil {
		return err
	}
	// Without direct I/O the image would be cached a second time, outside the node's cgroup.
	attach := exec.Command("losetup", "--find", "--show", "--direct-io=on", image)
	attach.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	printed, err := output(attach)
	if err != nil {
		return err
	}
	device := strings.TrimSpace(string(printed))
	t.onExit(func() error {
		_, err := output(exec.Command("losetup", "--detach", device))
		return err
	})
	if err := unix.Mount(device, dir, "ext4", 0, ""); err != nil {
		return os.NewSyscallError("mount", err)
	}
	t.onExit(func() error { return os.NewSyscallError("umount "+dir, unix.Unmount(dir, unix.MNT_DETACH)) })
	return nil
}

func freeSpace(dir string) (int64, error) {
	var stat unix.Statfs_t
	err := unix.Statfs(dir, &stat)
	return int64(stat.Bavail) * int64(stat.Bsize), os.NewSyscallError("statfs", err) //nolint:unconvert // it is narrower on some systems
}

func syncVolume(dir string) error {
	f, err := os.Open(dir)
	if err != nil {
		return err
	}
	defer f.Close()
	return os.NewSyscallError("syncfs", unix.Syncfs(int(f.Fd())))
}

// onVolume copies a node's data to a volume of this capacity, and returns the new folder.
func (t *trial) onVolume(data string, capacity int64) (string, error) {
	volume, err := t.newVolume("volume-"+filepath.Base(data), capacity)
	if err != nil {
		return "", err
	}
	dir := filepath.Join(volume, "data")
	return dir, copyTree(t.ctx, data, dir, copyFile)
}
