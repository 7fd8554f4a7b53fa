package report

// document is what the terminal and markdown both show. Its strings are raw; each writer escapes them.
type document []section

// section is a title, a table and notes, each of them optional.
type section struct {
	title   string
	columns []column
	rows    [][]string
	notes   []string
	// keyColumns, if set, lets a terminal show a wide table in parts, each led by so many of its columns.
	keyColumns int
	// foldedAs, if set, is the line that markdown hides the section behind.
	foldedAs string
}

type column struct {
	header  string
	numeric bool
}
