// Package atomicfile writes a file whole or not at all.
package atomicfile

import (
	"bufio"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
)

// Check reports why Write would fail to create path, and leaves nothing behind.
func Check(path string) error {
	temp, _, err := createBeside(path)
	if err == nil {
		err = errors.Join(temp.Close(), os.Remove(temp.Name()))
	}
	return describe(path, err)
}

// Write replaces path with what write produces. On any error the old file stays as it was.
func Write(path string, write func(io.Writer) error) error {
	temp, target, err := createBeside(path)
	if err != nil {
		return describe(path, err)
	}
	buffered := bufio.NewWriter(temp)
	err = write(buffered)
	if err == nil {
		err = buffered.Flush()
	}
	err = errors.Join(err, temp.Sync(), temp.Close())
	if err == nil {
		err = os.Rename(temp.Name(), target)
	}
	if err != nil {
		_ = os.Remove(temp.Name()) // the first error is the one to report
	}
	return describe(path, err)
}

// createBeside creates a temporary file in the directory of path's target, following any symbolic link.
func createBeside(path string) (temp *os.File, target string, err error) {
	target, mode := path, fs.FileMode(0o666)
	info, err := os.Stat(path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
	case err != nil:
		return nil, "", err
	case info.IsDir():
		return nil, "", errors.New("it is a folder")
	case !info.Mode().IsRegular():
		return nil, "", errors.New("it is not a regular file")
	case info.Mode().Perm()&0o200 == 0:
		return nil, "", errors.New("it is read-only")
	default:
		mode = info.Mode().Perm()
		target, err = filepath.EvalSymlinks(path)
		if err != nil {
			return nil, "", err
		}
	}
	name := filepath.Join(filepath.Dir(target), ".fp4bench-"+rand.Text())
	temp, err = os.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
	return temp, target, err
}

func describe(path string, err error) error {
	if err == nil {
		return nil
	}
	if pathError, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathError.Err // the temporary file's name would only confuse
	}
	return fmt.Errorf("cannot write %s: %w", path, err)
}
