rule:
  meta:
    name: encrypt and replace the files of a folder
    namespace: cryptography
    authors:
      - binloupe
    scopes:
      static: function
      dynamic: unsupported
    att&ck:
      - Impact::Data Encrypted for Impact [T1486]
    mbc:
      - Impact::Data Encrypted for Impact [E1486]
    binloupe/term: ransomware-style encryption
    binloupe/severity: medium
  features:
    - and:
      - match: list a folder
      - match: encrypt or decrypt through a library
      - match: write to a file
      - or:
        - match: delete a file or folder
        - match: copy or move a file
