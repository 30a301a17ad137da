rule:
  meta:
    name: make a folder
    namespace: files
    authors:
      - binloupe
    scopes:
      static: function
      dynamic: unsupported
    mbc:
      - File System::Create Directory [C0046]
    binloupe/severity: info
  features:
    - or:
      - api: CreateDirectory
      - api: SHCreateDirectoryEx
      - api: mkdir
      - api: mkdirat
      - api: _mkdir
      - api: _wmkdir
      - api: System.IO.Directory::CreateDirectory
