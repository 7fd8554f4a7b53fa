// Package textfile reads the text files that users hand to the tool.
package textfile

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"regexp"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Read returns a file or a pipe as UTF-8. A byte-order mark may declare UTF-16, as PowerShell's > does.
func Read(path string, maxMiB int64) (text []byte, err error) {
	defer func() {
		if pathError, ok := errors.AsType[*fs.PathError](err); ok {
			err = fmt.Errorf("cannot read %s: %w", path, pathError.Err)
		}
	}()
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	raw, err := io.ReadAll(io.LimitReader(file, maxMiB<<20+1))
	if err != nil {
		return nil, err
	}
	if int64(len(raw)) > maxMiB<<20 {
		return nil, fmt.Errorf("%s is too large: the limit is %d MiB", path, maxMiB)
	}
	text, _, err = transform.Bytes(unicode.BOMOverride(transform.Nop), raw)
	return text, err
}

var lineEnd = regexp.MustCompile(`\r\n?|\n`)

// ReadLines is Read, split at LF, CRLF or CR.
func ReadLines(path string, maxMiB int64) ([]string, error) {
	text, err := Read(path, maxMiB)
	return lineEnd.Split(string(text), -1), err
}
