version: "2"
linters:
  default: standard
  enable: [errorlint, misspell, revive, unconvert, unparam]
  exclusions:
    presets: [std-error-handling]
    rules:
      # x != x is the test for NaN on float32.
      - linters: [staticcheck]
        text: SA4000
formatters:
  enable: [gofmt]
