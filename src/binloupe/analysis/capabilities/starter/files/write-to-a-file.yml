rule:
  meta:
    name: write to a file
    namespace: files
    authors:
      - binloupe
    scopes:
      static: function
      dynamic: unsupported
    mbc:
      - File System::Writes File [C0052]
    binloupe/severity: info
  features:
    - or:
      - api: WriteFile
      - api: NtWriteFile
      - api: pwrite
      - api: System.IO.File::WriteAllBytes
      - api: System.IO.File::WriteAllText
      - api: System.IO.File::AppendAllText
      - api: os.(*File).Write
      - and:
        - match: open or create a file
        - or:
          - api: write
          - api: fwrite
          - api: fputs
          - api: _write
