"""A bounded interpreter of .NET's IL, for string decryptors. It reaches nothing outside itself."""
