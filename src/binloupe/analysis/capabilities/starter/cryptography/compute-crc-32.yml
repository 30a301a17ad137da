rule:
  meta:
    name: compute CRC-32
    namespace: cryptography
    authors:
      - binloupe
    scopes:
      static: function
      dynamic: unsupported
    mbc:
      - Data::Checksum::CRC32 [C0032.001]
    binloupe/severity: info
  features:
    - or:
      - number: 0xEDB88320 = the polynomial
      - bytes: 00 00 00 00 96 30 07 77 2C 61 0E EE = its table
      - api: RtlComputeCrc32
      - api: crc32
