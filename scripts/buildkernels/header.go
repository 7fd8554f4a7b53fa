package main

import (
	"debug/dwarf"
	"debug/elf"
	"fmt"
	"path/filepath"
	"regexp"

	"github.com/fp4bench/fp4bench/kernels/manifest"
)

// header is the constants and structs of a params.cuh, from the host compiler. CUDA lays out structs as the host does.
type header struct {
	constants map[string]int64
	structs   map[string]*dwarf.StructType
}

var constantName = regexp.MustCompile(`^k[A-Z]`)

// readHeader compiles a header, and reads its DWARF.
func readHeader(path, work string) (header, error) {
	object := filepath.Join(work, "params.o")
	// Without optimisation a constant gets an address in place of a value.
	_, err := nvcc("-x", "c++", "-std=c++17", "-O1", "-g", "-c", "-o", object, path,
		"-Xcompiler=-fno-eliminate-unused-debug-types,-fno-eliminate-unused-debug-symbols")
	if err != nil {
		return header{}, err
	}
	file, err := elf.Open(object)
	if err != nil {
		return header{}, err
	}
	defer file.Close()
	data, err := file.DWARF()
	if err != nil {
		return header{}, err
	}
	return collect(data)
}

func collect(data *dwarf.Data) (header, error) {
	h := header{constants: map[string]int64{}, structs: map[string]*dwarf.StructType{}}
	reader := data.Reader()
	for {
		entry, err := reader.Next()
		if err != nil || entry == nil {
			return h, err
		}
		name, _ := entry.Val(dwarf.AttrName).(string)
		switch {
		case entry.Tag == dwarf.TagVariable && constantName.MatchString(name):
			value, isInteger := entry.Val(dwarf.AttrConstValue).(int64)
			if !isInteger {
				return h, fmt.Errorf("%s is not an integer constant", name)
			}
			h.constants[name] = value
		case entry.Tag == dwarf.TagStructType:
			described, err := data.Type(entry.Offset)
			if err != nil {
				return h, err
			}
			h.structs[name] = described.(*dwarf.StructType)
		}
	}
}

// addStruct describes a struct, and those nested in it.
func (h header) addStruct(name string, into map[string]manifest.Struct) error {
	described, found := h.structs[name]
	if !found {
		return fmt.Errorf("params.cuh has no struct %s", name)
	}
	s := manifest.Struct{Size: described.Size()}
	for _, field := range described.Field {
		typeName, err := h.nameType(field.Type, into)
		if err != nil {
			return fmt.Errorf("%s.%s: %w", name, field.Name, err)
		}
		s.Fields = append(s.Fields, manifest.Field{Name: field.Name, Type: typeName, Offset: field.ByteOffset, Size: field.Type.Size()})
	}
	into[name] = s
	return nil
}

func (h header) nameType(t dwarf.Type, structs map[string]manifest.Struct) (string, error) {
	switch t := t.(type) {
	case *dwarf.TypedefType:
		return h.nameType(t.Type, structs)
	case *dwarf.PtrType:
		return manifest.Pointer, nil
	case *dwarf.BoolType:
		return "bool", nil
	case *dwarf.IntType:
		return fmt.Sprint("int", 8*t.Size()), nil
	case *dwarf.UintType:
		return fmt.Sprint("uint", 8*t.Size()), nil
	case *dwarf.FloatType:
		return fmt.Sprint("float", 8*t.Size()), nil
	case *dwarf.StructType:
		if t.StructName == manifest.TensorMap {
			return manifest.TensorMap, nil
		}
		return t.StructName, h.addStruct(t.StructName, structs)
	}
	return "", fmt.Errorf("a parameter cannot be of type %s", t)
}
