"""Whole Windows programs and shellcode on Speakeasy. Its files, registry and network are made up."""
