rule:
  meta:
    name: copy or move a file
    namespace: files
    authors:
      - binloupe
    scopes:
      static: function
      dynamic: unsupported
    mbc:
      - File System::Copy File [C0045]
      - File System::Move File [C0063]
    binloupe/severity: info
  features:
    - or:
      - api: CopyFile
      - api: CopyFileEx
      - api: MoveFile
      - api: MoveFileEx
      - api: rename
      - api: renameat
      - api: renameat2
      - api: copy_file_range
      - api: copyfile
      - api: System.IO.File::Copy
      - api: System.IO.File::Move
