rule:
  meta:
    name: read from a file
    namespace: files
    authors:
      - binloupe
    scopes:
      static: function
      dynamic: unsupported
    mbc:
      - File System::Read File [C0051]
    binloupe/severity: info
  features:
    - or:
      - api: ReadFile
      - api: NtReadFile
      - api: fread
      - api: pread
      - api: System.IO.File::ReadAllBytes
      - api: System.IO.File::ReadAllText
      - api: System.IO.File::ReadAllLines
      - api: os.(*File).Read
