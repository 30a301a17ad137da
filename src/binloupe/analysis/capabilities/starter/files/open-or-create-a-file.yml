rule:
  meta:
    name: open or create a file
    namespace: files
    authors:
      - binloupe
    scopes:
      static: function
      dynamic: unsupported
    mbc:
      - File System::Create File [C0016]
    binloupe/severity: info
  features:
    - or:
      - api: CreateFile
      - api: CreateFile2
      - api: NtCreateFile
      - api: open
      - api: openat
      - api: creat
      - api: fopen
      - api: _wfopen
      - api: _wopen
      - api: fopen_s
      - api: _wfopen_s
      - api: System.IO.File::Open
      - api: System.IO.File::Create
      - api: System.IO.FileStream::ctor
