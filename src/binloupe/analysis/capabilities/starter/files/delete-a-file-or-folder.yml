rule:
  meta:
    name: delete a file or folder
    namespace: files
    authors:
      - binloupe
    scopes:
      static: function
      dynamic: unsupported
    mbc:
      - File System::Delete File [C0047]
    binloupe/severity: info
  features:
    - or:
      - api: DeleteFile
      - api: RemoveDirectory
      - api: unlink
      - api: unlinkat
      - api: remove
      - api: rmdir
      - api: _unlink
      - api: _wunlink
      - api: _wremove
      - api: System.IO.File::Delete
      - api: System.IO.Directory::Delete
