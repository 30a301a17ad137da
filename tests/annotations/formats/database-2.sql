BEGIN TRANSACTION;
CREATE TABLE items (kind TEXT NOT NULL, addr TEXT NOT NULL, key TEXT NOT NULL, value TEXT NOT NULL,
            PRIMARY KEY (kind, addr, key)) WITHOUT ROWID;
INSERT INTO "items" VALUES('bookmark','0x140001150','','"reads the archive"');
INSERT INTO "items" VALUES('comment','0x140001074','','"Reports and exits.\nÜber zwei Zeilen."');
INSERT INTO "items" VALUES('declaration','0x0','config','{"type":"Record","members":[{"name":"name","type":{"type":"Array","of":{"type":"Named","name":"char"},"count":8}},{"name":"mode","type":{"type":"Named","name":"mode","keyword":"enum"}},{"name":"flag","type":{"type":"Named","name":"unsigned int"},"bits":1},{"name":"","type":{"type":"Record","members":[{"name":"on_exit","type":{"type":"Named","name":"handler"}},{"name":"next","type":{"type":"Pointer","to":{"type":"Named","name":"config","keyword":"struct"}}}],"union":true,"pack":1}}],"pack":1}');
INSERT INTO "items" VALUES('declaration','0x0','handler','{"type":"Pointer","to":{"type":"Signature","returns":{"type":"Named","name":"int"},"parameters":[{"name":"code","type":{"type":"Named","name":"DWORD"}}],"variadic":true,"convention":"stdcall"}}');
INSERT INTO "items" VALUES('declaration','0x0','mode','{"type":"Enumeration","members":[["QUIET",0],["LOUD",16]]}');
INSERT INTO "items" VALUES('define','0x140001150','','{"kind":"function","size":0}');
INSERT INTO "items" VALUES('define','0x140011daf','','{"kind":"string","size":19}');
INSERT INTO "items" VALUES('define','0x140011e28','','{"kind":"undefined","size":4}');
INSERT INTO "items" VALUES('local_name','0x140001074','arg0','"condition"');
INSERT INTO "items" VALUES('local_type','0x140001074','stack-0x418','{"type":"Array","of":{"type":"Named","name":"char"},"count":1024}');
INSERT INTO "items" VALUES('name','0x140001074','','"fail"');
INSERT INTO "items" VALUES('note','0x0','Verdict','"A launcher."');
INSERT INTO "items" VALUES('operand','0x140001000','1','"dec"');
INSERT INTO "items" VALUES('patch','0x140014000','','"............................................................................................................................0102"');
INSERT INTO "items" VALUES('patch','0x140014040','','"0304............................................................................................................................"');
INSERT INTO "items" VALUES('type','0x140001074','','{"type":"Signature","returns":{"type":"Named","name":"void"},"parameters":[{"name":"ok","type":{"type":"Named","name":"BOOL"}},{"name":"why","type":{"type":"Pointer","to":{"type":"Named","name":"char","const":true}}}],"noreturn":true}');
INSERT INTO "items" VALUES('type','0x140014100','','{"type":"Named","name":"config"}');
CREATE TABLE journal (id INTEGER PRIMARY KEY, batch INTEGER NOT NULL, time REAL NOT NULL,
            author TEXT NOT NULL, summary TEXT NOT NULL, addr TEXT, changes TEXT NOT NULL,
            undoes INTEGER, undone_by INTEGER);
INSERT INTO "journal" VALUES(1,1,1798220158.99994,'python','declared mode, handler, config',NULL,'[["declaration",0,"mode",null,{"type":"Enumeration","members":[["QUIET",0],["LOUD",16]]}],["declaration",0,"handler",null,{"type":"Pointer","to":{"type":"Signature","returns":{"type":"Named","name":"int"},"parameters":[{"name":"code","type":{"type":"Named","name":"DWORD"}}],"variadic":true,"convention":"stdcall"}}],["declaration",0,"config",null,{"type":"Record","members":[{"name":"name","type":{"type":"Array","of":{"type":"Named","name":"char"},"count":8}},{"name":"mode","type":{"type":"Named","name":"mode","keyword":"enum"}},{"name":"flag","type":{"type":"Named","name":"unsigned int"},"bits":1},{"name":"","type":{"type":"Record","members":[{"name":"on_exit","type":{"type":"Named","name":"handler"}},{"name":"next","type":{"type":"Pointer","to":{"type":"Named","name":"config","keyword":"struct"}}}],"union":true,"pack":1}}],"pack":1}]]',NULL,NULL);
INSERT INTO "journal" VALUES(2,1,1.79822015900025963786e+09,'python','renamed sub_140001074 to fail','0x140001074','[["name",5368713332,"",null,"fail"]]',NULL,NULL);
INSERT INTO "journal" VALUES(3,1,1.79822015900029015542e+09,'python','fail is now void __noreturn (BOOL ok, const char *why)','0x140001074','[["type",5368713332,"",null,{"type":"Signature","returns":{"type":"Named","name":"void"},"parameters":[{"name":"ok","type":{"type":"Named","name":"BOOL"}},{"name":"why","type":{"type":"Pointer","to":{"type":"Named","name":"char","const":true}}}],"noreturn":true}]]',NULL,NULL);
INSERT INTO "journal" VALUES(4,1,1.79822015900035405162e+09,'python','renamed key:arg0 to condition in fail','0x140001074','[["local_name",5368713332,"arg0",null,"condition"]]',NULL,NULL);
INSERT INTO "journal" VALUES(5,1,1.79822015900037193302e+09,'python','key:stack-0x418 in fail is now char [1024]','0x140001074','[["local_type",5368713332,"stack-0x418",null,{"type":"Array","of":{"type":"Named","name":"char"},"count":1024}]]',NULL,NULL);
INSERT INTO "journal" VALUES(6,1,1.79822015900039243701e+09,'python','g_140014100 is now config','0x140014100','[["type",5368791296,"",null,{"type":"Named","name":"config"}]]',NULL,NULL);
INSERT INTO "journal" VALUES(7,1,1.79822015900040817256e+09,'python','comment on fail: Reports and exits.\nÜber zwei Zeilen.','0x140001074','[["comment",5368713332,"",null,"Reports and exits.\nÜber zwei Zeilen."]]',NULL,NULL);
INSERT INTO "journal" VALUES(8,1,1.79822015900043535234e+09,'python','bookmark on sub_140001150: reads the archive','0x140001150','[["bookmark",5368713552,"",null,"reads the archive"]]',NULL,NULL);
INSERT INTO "journal" VALUES(9,1,1.79822015900045204155e+09,'python','note on "Verdict": A launcher.',NULL,'[["note",0,"Verdict",null,"A launcher."]]',NULL,NULL);
INSERT INTO "journal" VALUES(10,1,1.79822015900046753883e+09,'python','patched 4 bytes at 0x14001403e','0x14001403e','[["patch",5368791040,"",null,"............................................................................................................................0102"],["patch",5368791104,"",null,"0304............................................................................................................................"]]',NULL,NULL);
INSERT INTO "journal" VALUES(11,1,1.79822015900049185749e+09,'python','defined 19 bytes at 0x140011daf as string','0x140011daf','[["define",5368782255,"",null,{"kind":"string","size":19}]]',NULL,NULL);
INSERT INTO "journal" VALUES(12,1,1.79822015900050711633e+09,'python','undefined 4 bytes at 0x140011e28','0x140011e28','[["define",5368782376,"",null,{"kind":"undefined","size":4}]]',NULL,NULL);
INSERT INTO "journal" VALUES(13,1,1.79822015900052261348e+09,'python','defined a function at 0x140001150','0x140001150','[["define",5368713552,"",null,{"kind":"function","size":0}]]',NULL,NULL);
INSERT INTO "journal" VALUES(14,1,1.79822015900053954126e+09,'python','operand 1 of sub_140001000 shows as dec','0x140001000','[["operand",5368713216,"1",null,"dec"]]',NULL,NULL);
COMMIT;
PRAGMA user_version = 2;
