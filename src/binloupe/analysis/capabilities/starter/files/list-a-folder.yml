rule:
  meta:
    name: list a folder
    namespace: files
    authors:
      - binloupe
    scopes:
      static: function
      dynamic: unsupported
    att&ck:
      - Discovery::File and Directory Discovery [T1083]
    mbc:
      - Discovery::File and Directory Discovery [E1083]
    binloupe/term: file enumeration
    binloupe/severity: info
  features:
    - or:
      - api: FindFirstFile
      - api: FindFirstFileEx
      - api: NtQueryDirectoryFile
      - api: readdir
      - api: readdir_r
      - api: scandir
      - api: nftw
      - api: fts_read
      - api: System.IO.Directory::GetFiles
      - api: System.IO.Directory::EnumerateFiles
      - api: os.(*File).readdir
