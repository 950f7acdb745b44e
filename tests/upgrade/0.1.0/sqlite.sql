BEGIN TRANSACTION;
CREATE TABLE toolq_cache (
	"key" TEXT NOT NULL, 
	call_id TEXT NOT NULL, 
	expires_at DOUBLE NOT NULL, 
	PRIMARY KEY ("key")
);
INSERT INTO "toolq_cache" VALUES('d0f8e164c1d0bda954c7d700adc8b131d3348b23','call_06638f11e33218dbace81db3aa68',2.7983159919510183335e+09);
CREATE TABLE toolq_calls (
	id TEXT NOT NULL, 
	job_id TEXT NOT NULL, 
	tenant TEXT NOT NULL, 
	step INTEGER NOT NULL, 
	position INTEGER NOT NULL, 
	name TEXT NOT NULL, 
	status TEXT NOT NULL, 
	waits_for TEXT, 
	due_at DOUBLE, 
	queue TEXT, 
	queued_at DOUBLE, 
	published_at DOUBLE, 
	worker TEXT, 
	token TEXT, 
	attempts TEXT NOT NULL, 
	options TEXT, 
	signature TEXT NOT NULL, 
	effect TEXT, 
	duplicate_of TEXT, 
	decision TEXT, 
	answered BOOLEAN NOT NULL, 
	resolvable BOOLEAN NOT NULL, 
	error TEXT, 
	created_at DOUBLE NOT NULL, 
	finished_at DOUBLE, 
	cached BOOLEAN NOT NULL, 
	model_call_id TEXT NOT NULL, 
	arguments TEXT NOT NULL, 
	raw_arguments TEXT, 
	resolution TEXT, 
	result TEXT, 
	answer TEXT, 
	PRIMARY KEY (id), 
	CONSTRAINT toolq_calls_waiting CHECK ((status = 'queued') = (waits_for IS NOT NULL)), 
	CONSTRAINT toolq_calls_end CHECK ((status IN ('completed', 'failed', 'cancelled')) = (finished_at IS NOT NULL)), 
	CONSTRAINT toolq_calls_status CHECK (status IN ('queued', 'in_progress', 'awaiting_approval', 'awaiting_result', 'completed', 'failed', 'cancelled'))
);
INSERT INTO "toolq_calls" VALUES('call_06638f11df3f9d5f200cb5309bd0','job_06638f11dc86d66c289243fd8564','acme',1,0,'echo','completed',NULL,NULL,'tool.echo',1.79831599157998847961e+09,1.79831599157998847961e+09,NULL,NULL,'[{"worker":"vm-22299-52406a","queued_at":1798315991.5799885,"started_at":1798315991.7129993,"finished_at":1798315991.7410016,"error":null}]','{}','97efb51bc9e8b011bf0a244afb22050ed8d587d5',NULL,NULL,NULL,1,0,NULL,1.79831599157998847961e+09,1.79831599174100160596e+09,0,'"call_ccb08ee0c18f70f4bcee98ac"','{"text":"nul \u0000, \u00e9, \u65e5\u672c, \ud83d\ude42, ''quoted'', \\, 100%\nand a line"}',NULL,NULL,'{"text":"nul \u0000, \u00e9, \u65e5\u672c, \ud83d\ude42, ''quoted'', \\, 100%\nand a line"}','"{\"text\": \"nul \\u0000, \u00e9, \u65e5\u672c, \ud83d\ude42, ''quoted'', \\\\, 100%\\nand a line\"}"');
INSERT INTO "toolq_calls" VALUES('call_06638f11df3fd53ffb4631c1a900','job_06638f11dc86d66c289243fd8564','acme',1,1,'work','failed',NULL,NULL,NULL,NULL,NULL,NULL,NULL,'[]',NULL,'4a6f056a553e41cb32f2af700c068f09cdce9889',NULL,NULL,NULL,1,0,'{"code":"invalid_arguments","message":"order: must be of type string, not 7"}',1.79831599157998847961e+09,1.79831599157998847961e+09,0,'"call_37bdc72379849041a95a3328"','{"order":7}',NULL,NULL,NULL,'"{\"error\": \"invalid_arguments\", \"message\": \"order: must be of type string, not 7\"}"');
INSERT INTO "toolq_calls" VALUES('call_06638f11df3fe98eb7aebbab937c','job_06638f11dc86d66c289243fd8564','acme',1,2,'nonsense','failed',NULL,NULL,NULL,NULL,NULL,NULL,NULL,'[]',NULL,'31d5e91b2d01ff3464cdfd9b1ab2e16a2fcf6c35',NULL,NULL,NULL,1,0,'{"code":"unknown_tool","message":"There is no tool ''nonsense''. The tools are: charge, echo, look_up, refund, ship, work."}',1.79831599157998847961e+09,1.79831599157998847961e+09,0,'"call_c1db0b369a3352545f165cf4"','{}',NULL,NULL,NULL,'"{\"error\": \"unknown_tool\", \"message\": \"There is no tool ''nonsense''. The tools are: charge, echo, look_up, refund, ship, work.\"}"');
INSERT INTO "toolq_calls" VALUES('call_06638f11e331eda8e13e43b7a63a','job_06638f11e2baebf6a69fd79efaa6','acme',1,0,'ship','completed',NULL,NULL,'tool.ship',1.79831599183900952337e+09,1.79831599183900952337e+09,NULL,NULL,'[{"worker":"vm-22299-52406a","queued_at":1798315991.8390095,"started_at":1798315991.881013,"finished_at":1798315991.8930025,"error":null}]','{"once_per":["order"]}','9c233aec8812ade81df58b57a23f0ad429055071','e5aa609e93ed83a85c00ea2e3de03cc5c6e73b70',NULL,NULL,1,0,NULL,1.79831599183900952337e+09,1.79831599189300251001e+09,0,'"call_5a83960ae9470cf521ee8a7d"','{"order":"shipped"}',NULL,NULL,'"shipped is done"','"shipped is done"');
INSERT INTO "toolq_calls" VALUES('call_06638f11e33218dbace81db3aa68','job_06638f11e2baebf6a69fd79efaa6','acme',1,1,'look_up','completed',NULL,NULL,'tool.look_up',1.79831599183900952337e+09,1.79831599183900952337e+09,NULL,NULL,'[{"worker":"vm-22299-52406a","queued_at":1798315991.8390095,"started_at":1798315991.9360116,"finished_at":1798315991.9510186,"error":null}]','{"cache_ttl":1000000000}','370aca231ab05dcfb6872feb5b05ab8b510fd52b',NULL,NULL,NULL,1,0,NULL,1.79831599183900952337e+09,1.7983159919510185718e+09,0,'"call_6458cce28cabd72afc7cd822"','{"order":"cached"}',NULL,NULL,'"cached is done"','"cached is done"');
INSERT INTO "toolq_calls" VALUES('call_06638f11e6e92e617b6a445bd75c','job_06638f11e68c60b1dc852be5b848','acme',1,0,'refund','cancelled',NULL,NULL,NULL,NULL,NULL,NULL,NULL,'[]','{"approval":true}','0bfcdaf47afa98b802b8baff5964bf1e12302e0e',NULL,NULL,NULL,1,0,'{"code":"cancelled","message":"The job was cancelled. The call was not run."}',1.79831599208201766012e+09,1.79831599239201402658e+09,0,'"call_491431dd0a456db40392e534"','{"order":"cancelled"}',NULL,NULL,NULL,'"{\"error\": \"cancelled\", \"message\": \"The job was cancelled. The call was not run.\"}"');
INSERT INTO "toolq_calls" VALUES('call_06638f11e783c5241f7c73f1596f','job_06638f11e71e678abcd36d48c97d','acme',1,0,'refund','failed',NULL,NULL,NULL,NULL,NULL,NULL,NULL,'[]','{"approval":true}','52b33ed878999eefdaf14fc36dbe2d6fa43ac041',NULL,NULL,'{"action":"reject","by":"lead","at":1798315992.4610138,"digest":"7b83f4d4765bf7736bd0621e3da2b974806c03df","reason":"Too late."}',1,0,'{"code":"rejected","message":"A person rejected this call: Too late."}',1.79831599212200927734e+09,1.79831599246101379394e+09,0,'"call_81e39100bc6b4d201d9f2ed7"','{"order":"rejected"}',NULL,NULL,NULL,'"{\"error\": \"rejected\", \"message\": \"A person rejected this call: Too late.\"}"');
INSERT INTO "toolq_calls" VALUES('call_06638f11e81620c0b4ec7b8a9a69','job_06638f11e7a197fdee8d0c8aa13a','acme',1,0,'refund','awaiting_approval',NULL,2.79831599215898370737e+09,NULL,NULL,NULL,NULL,NULL,'[]','{"approval":true}','e0e751ae3f2948e31619b4b7d90562b190ddcfe5',NULL,NULL,NULL,0,0,NULL,1.7983159921589837075e+09,NULL,0,'"call_8cda58d3c51f7b7e5423e74a"','{"order":"approved"}',NULL,NULL,NULL,NULL);
INSERT INTO "toolq_calls" VALUES('call_06638f11e89a04a08620a3afa98c','job_06638f11e842e13a9396401e3563','acme',1,0,'locate','awaiting_result',NULL,2.79831599219298076623e+09,NULL,NULL,NULL,NULL,NULL,'[]',NULL,'fbe9265eae0544c8c44de073264b7457e9fd8d26',NULL,NULL,NULL,0,0,NULL,1.79831599219298076631e+09,NULL,0,'"call_46e3b2736f08e7964345870a"','{}',NULL,NULL,NULL,NULL);
INSERT INTO "toolq_calls" VALUES('call_06638f11e89a29385a6d50b9ac94','job_06638f11e842e13a9396401e3563','acme',1,1,'work','completed',NULL,NULL,'tool.work',1.79831599219298076631e+09,1.79831599219298076631e+09,NULL,NULL,'[{"worker":"vm-22299-52406a","queued_at":1798315992.1929808,"started_at":1798315992.245002,"finished_at":1798315992.2489853,"error":null}]','{"backoff":0.05}','e66d6409908f95cbde8f567b405e7d10afb46d40',NULL,NULL,NULL,1,0,NULL,1.79831599219298076631e+09,1.79831599224898529051e+09,0,'"call_d7793fb6a795bd5f5c0131e3"','{"order":"beside"}',NULL,NULL,'"beside is done"','"beside is done"');
INSERT INTO "toolq_calls" VALUES('call_06638f11e8f51c1d59933bf88c7c','job_06638f11e8b9c446fbd34a12713f','acme',1,0,'charge','failed',NULL,NULL,'tool.charge',1.79831599221599388116e+09,1.79831599221599388116e+09,NULL,NULL,'[{"worker":"vm-22299-52406a","queued_at":1798315992.215994,"started_at":1798315992.2359898,"finished_at":1798315992.362,"error":{"code":"worker_lost","message":"The tool''s process ended before it had a result."}}]','{"at_most_once":true,"once_per":["order"]}','ac8a5a3658a8f3ed15d0ca315b2066418cffe05e','0558bb5783c8195639252ab188d25c171821d1ea',NULL,NULL,1,1,'{"code":"outcome_unknown","message":"The tool''s process ended before it had a result. It may or may not have taken effect. Do not repeat it: a person has to check."}',1.79831599221599388116e+09,1798315992.362,0,'"call_28ac0ad0a1a72f7ce2c1b6fe"','{"order":"lost"}',NULL,NULL,NULL,'"{\"error\": \"outcome_unknown\", \"message\": \"The tool''s process ended before it had a result. It may or may not have taken effect. Do not repeat it: a person has to check.\"}"');
INSERT INTO "toolq_calls" VALUES('call_06638f11ee9c94fbd836ee54baed','job_06638f11ee5ee27524003660e853','acme',1,0,'work','completed',NULL,NULL,'tool.work',1.79831599258698368072e+09,1.79831599258698368072e+09,NULL,NULL,'[{"worker":"vm-22299-52406a","queued_at":1798315992.5869837,"started_at":1798315992.6079855,"finished_at":1798315992.6120088,"error":null}]','{"backoff":0.05}','ecc17fb659bf26f14170b5f3a382396c9c709915',NULL,NULL,NULL,1,0,NULL,1.79831599258698368072e+09,1.79831599261200881004e+09,0,'"call_798c394c0a9d19a7ed0742f0"','{"order":"hidden"}',NULL,NULL,'"hidden is done"','"hidden is done"');
INSERT INTO "toolq_calls" VALUES('call_06638f11ef8c1863655d9e3bcf91','job_06638f11ee5ee27524003660e853','acme',2,0,'locate','awaiting_result',NULL,2.79892079264801740649e+09,NULL,NULL,NULL,NULL,NULL,'[]',NULL,'fbe9265eae0544c8c44de073264b7457e9fd8d26',NULL,NULL,NULL,0,0,NULL,1.79831599264801740645e+09,NULL,0,'"call_dd6db85662d66fa1b9a70b6a"','{}',NULL,NULL,NULL,NULL);
INSERT INTO "toolq_calls" VALUES('call_06638f11f5161ce3d752a3672172','job_06638f11f4a052db7bf5a4ed834d','acme',1,0,'work','in_progress',NULL,NULL,'tool.work',1.79831599301100063326e+09,1.79831599301100063326e+09,'vm-22299-52406a','433e454d6af99e19','[{"worker":"vm-22299-52406a","queued_at":1798315993.0110006,"started_at":1798315993.0530043}]','{"backoff":0.05}','3bcd623a8289347e61cf0cc02e8b18fe9ad00b44',NULL,NULL,NULL,0,0,NULL,1.79831599301100063326e+09,NULL,0,'"call_ddcb01961ccd541c713fc0f8"','{"order":"running"}',NULL,NULL,NULL,NULL);
INSERT INTO "toolq_calls" VALUES('call_06638f11f68e0d06c8750db88d18','job_06638f11f6562a12da5837a96837','acme',1,0,'charge','in_progress',NULL,NULL,'tool.charge',1.79831599310699701312e+09,1.79831599310699701312e+09,'vm-22299-52406a','5565f068e942e326','[{"worker":"vm-22299-52406a","queued_at":1798315993.106997,"started_at":1798315993.1310163}]','{"at_most_once":true,"once_per":["order"]}','572a267cd2b3f89b208e985f0ee1d54380381371','7b4344e24e5d6e9d168895965beb1091ded66f7e',NULL,NULL,0,0,NULL,1.79831599310699701312e+09,NULL,0,'"call_24ad4904357e2465faff4622"','{"order":"charging"}',NULL,NULL,NULL,NULL);
INSERT INTO "toolq_calls" VALUES('call_06638f11f7587eac11f7704d7c9a','job_06638f11f7034f7dd285b98da890','acme',1,0,'work','queued','worker',NULL,'tool.work',1.79831599315901851654e+09,1.7983159971789927482e+09,NULL,NULL,'[]','{"backoff":0.05}','5b328adac4055ce37882c5ffa43fa0519a810393',NULL,NULL,NULL,0,0,NULL,1.79831599315901851654e+09,NULL,0,'"call_fb71054d515b7f90e6b8c346"','{"order":"queued"}',NULL,NULL,NULL,NULL);
CREATE TABLE toolq_conversations (
	"key" TEXT NOT NULL, 
	lookup TEXT NOT NULL, 
	turns INTEGER NOT NULL, 
	open_jobs INTEGER NOT NULL, 
	message_count INTEGER NOT NULL, 
	PRIMARY KEY ("key")
);
INSERT INTO "toolq_conversations" VALUES('cv_06638f11dc9346c11de67eda15c9','c4f0be1d0f9bcfa05f899f41923e47ab0a554aa4',1,0,6);
INSERT INTO "toolq_conversations" VALUES('cv_06638f11e2c601a9565d19feabb8','b1e3f39591791481b0a8e291d1453722aebf4d7d',1,0,5);
INSERT INTO "toolq_conversations" VALUES('cv_06638f11e57cf59037ae67ca9af8','4252d4410d93e4acf01d434851de0358a9d1bc5f',1,0,2);
INSERT INTO "toolq_conversations" VALUES('cv_06638f11e6039715177121828751','de44b075e225956dbc2c71ace5058c79031ab2e3',1,0,1);
INSERT INTO "toolq_conversations" VALUES('cv_06638f11e69eec1edb1c5b37654d','008b45c168aa73d459bc1dabb460a100417adcc3',1,0,3);
INSERT INTO "toolq_conversations" VALUES('cv_06638f11e722d46f8d022dcb2e97','e1d8e344300a3519342ba182a3850c9a02de4f8c',1,0,4);
INSERT INTO "toolq_conversations" VALUES('cv_06638f11e7aca4cda309629ab95f','1b2697dbeb599e1616d09325a7e75a5f05127c99',2,2,0);
INSERT INTO "toolq_conversations" VALUES('cv_06638f11e84b687db0f3a2d30f72','157270e3db7ed3bdf25489b353db63c78cf7324f',1,1,0);
INSERT INTO "toolq_conversations" VALUES('cv_06638f11e8be20bf521453fb1cac','a91b9d0135dc84ecd7b758a7bea747d5e98cc915',1,0,4);
INSERT INTO "toolq_conversations" VALUES('cv_06638f11edc6db1618d9bc7d92be','4bf3d5617e545d0e321b2a01c452ef2661c6429f',1,0,2);
INSERT INTO "toolq_conversations" VALUES('cv_06638f11ee6a316c0fadc0a0d409','1c2b82366d12f0fc5bf810702916ca0640764df9',1,1,0);
INSERT INTO "toolq_conversations" VALUES('cv_06638f11f4b587fef0a1eacc0d9c','64c8f8b68a14027dd0f34f41ce24e0fa3e1db90d',1,1,0);
INSERT INTO "toolq_conversations" VALUES('cv_06638f11f65f58d2b33210b5291f','96a7dc8bb95a289728e447644efeecc79b8707b4',1,1,0);
INSERT INTO "toolq_conversations" VALUES('cv_06638f11f712cf2df0245ff4c80c','40dc1ebc48523148fbb7699b112ff04e21354069',1,1,0);
INSERT INTO "toolq_conversations" VALUES('cv_06638f1238b8365754854f0c2649','497a41a30a34362fb1bf4bbd7bd72e6625b8fb70',1,1,0);
CREATE TABLE toolq_effects (
	"key" TEXT NOT NULL, 
	call_id TEXT NOT NULL, 
	fingerprint TEXT NOT NULL, 
	expires_at DOUBLE, 
	PRIMARY KEY ("key")
);
INSERT INTO "toolq_effects" VALUES('e5aa609e93ed83a85c00ea2e3de03cc5c6e73b70','call_06638f11e331eda8e13e43b7a63a','48cca53644f11ad02b6bde02b9cb4be54b30f557',NULL);
INSERT INTO "toolq_effects" VALUES('0558bb5783c8195639252ab188d25c171821d1ea','call_06638f11e8f51c1d59933bf88c7c','a6bc21351849fc89874e7266db948ab82313b5fe',NULL);
INSERT INTO "toolq_effects" VALUES('7b4344e24e5d6e9d168895965beb1091ded66f7e','call_06638f11f68e0d06c8750db88d18','6da8c3e684820f3038c764afb4159fe54b7acf89',NULL);
CREATE TABLE toolq_events (
	job_id TEXT NOT NULL, 
	last INTEGER NOT NULL, 
	at DOUBLE NOT NULL, 
	items TEXT NOT NULL, 
	PRIMARY KEY (job_id, last)
);
INSERT INTO "toolq_events" VALUES('job_06638f11dc86d66c289243fd8564',1,1.79831599140698623656e+09,'[{"event":"job.queued"}]');
INSERT INTO "toolq_events" VALUES('job_06638f11dc86d66c289243fd8564',2,1798315991.41801,'[{"event":"job.in_progress"}]');
INSERT INTO "toolq_events" VALUES('job_06638f11dc86d66c289243fd8564',6,1.79831599157998847961e+09,'[{"event":"step.completed","step":1,"claim":1,"started_at":1798315991.41801,"position":1,"usage":[100,10]},{"event":"tool_call.queued","call_id":"call_06638f11df3f9d5f200cb5309bd0","attempt":0},{"event":"tool_call.failed","call_id":"call_06638f11df3fd53ffb4631c1a900","attempt":0,"error":{"code":"invalid_arguments","message":"order: must be of type string, not 7"}},{"event":"tool_call.failed","call_id":"call_06638f11df3fe98eb7aebbab937c","attempt":0,"error":{"code":"unknown_tool","message":"There is no tool ''nonsense''. The tools are: charge, echo, look_up, refund, ship, work."}}]');
INSERT INTO "toolq_events" VALUES('job_06638f11dc86d66c289243fd8564',7,1.79831599171299934391e+09,'[{"event":"tool_call.in_progress","call_id":"call_06638f11df3f9d5f200cb5309bd0","attempt":1}]');
INSERT INTO "toolq_events" VALUES('job_06638f11dc86d66c289243fd8564',8,1.79831599174100160596e+09,'[{"event":"tool_call.completed","call_id":"call_06638f11df3f9d5f200cb5309bd0","attempt":1}]');
INSERT INTO "toolq_events" VALUES('job_06638f11dc86d66c289243fd8564',10,1.79831599178899979593e+09,'[{"event":"step.completed","step":2,"claim":2,"started_at":1798315991.7570143,"position":5,"usage":[100,10]},{"event":"job.completed","error":null,"step":3,"started_at":null}]');
INSERT INTO "toolq_events" VALUES('job_06638f11e2baebf6a69fd79efaa6',1,1.79831599181100726132e+09,'[{"event":"job.queued"}]');
INSERT INTO "toolq_events" VALUES('job_06638f11e2baebf6a69fd79efaa6',2,1.79831599182299661635e+09,'[{"event":"job.in_progress"}]');
INSERT INTO "toolq_events" VALUES('job_06638f11e2baebf6a69fd79efaa6',5,1.79831599183900952337e+09,'[{"event":"step.completed","step":1,"claim":1,"started_at":1798315991.8229966,"position":1,"usage":[100,10]},{"event":"tool_call.queued","call_id":"call_06638f11e33218dbace81db3aa68","attempt":0},{"event":"tool_call.queued","call_id":"call_06638f11e331eda8e13e43b7a63a","attempt":0}]');
INSERT INTO "toolq_events" VALUES('job_06638f11e2baebf6a69fd79efaa6',6,1.79831599188101291658e+09,'[{"event":"tool_call.in_progress","call_id":"call_06638f11e331eda8e13e43b7a63a","attempt":1}]');
INSERT INTO "toolq_events" VALUES('job_06638f11e2baebf6a69fd79efaa6',7,1.79831599189300251001e+09,'[{"event":"tool_call.completed","call_id":"call_06638f11e331eda8e13e43b7a63a","attempt":1}]');
INSERT INTO "toolq_events" VALUES('job_06638f11e2baebf6a69fd79efaa6',8,1.79831599193601155287e+09,'[{"event":"tool_call.in_progress","call_id":"call_06638f11e33218dbace81db3aa68","attempt":1}]');
INSERT INTO "toolq_events" VALUES('job_06638f11e2baebf6a69fd79efaa6',9,1.7983159919510185718e+09,'[{"event":"tool_call.completed","call_id":"call_06638f11e33218dbace81db3aa68","attempt":1}]');
INSERT INTO "toolq_events" VALUES('job_06638f11e2baebf6a69fd79efaa6',11,1798315991.97198,'[{"event":"step.completed","step":2,"claim":2,"started_at":1798315991.9620023,"position":4,"usage":[100,10]},{"event":"job.completed","error":null,"step":3,"started_at":null}]');
INSERT INTO "toolq_events" VALUES('job_06638f11e56da8625efa98ccf8a1',1,1.79831599199398756028e+09,'[{"event":"job.queued"}]');
INSERT INTO "toolq_events" VALUES('job_06638f11e56da8625efa98ccf8a1',2,1.7983159920019938946e+09,'[{"event":"job.in_progress"}]');
INSERT INTO "toolq_events" VALUES('job_06638f11e56da8625efa98ccf8a1',4,1.7983159920110061169e+09,'[{"event":"step.completed","step":1,"claim":1,"started_at":1798315992.001994,"position":1,"usage":[100,10]},{"event":"job.completed","error":null,"step":2,"started_at":null}]');
INSERT INTO "toolq_events" VALUES('job_06638f11e5feee19db57193f45da',1,1.79831599202500724788e+09,'[{"event":"job.queued"}]');
INSERT INTO "toolq_events" VALUES('job_06638f11e5feee19db57193f45da',2,1.79831599203900837895e+09,'[{"event":"job.in_progress"}]');
INSERT INTO "toolq_events" VALUES('job_06638f11e5feee19db57193f45da',3,1.79831599204701471327e+09,'[{"event":"job.failed","error":{"code":"model_error","message":"The model server answered 400: A scripted 400."},"step":1,"started_at":1798315992.0390084}]');
INSERT INTO "toolq_events" VALUES('job_06638f11e68c60b1dc852be5b848',1,1.79831599206399321555e+09,'[{"event":"job.queued"}]');
INSERT INTO "toolq_events" VALUES('job_06638f11e68c60b1dc852be5b848',2,1.79831599206898212436e+09,'[{"event":"job.in_progress"}]');
INSERT INTO "toolq_events" VALUES('job_06638f11e68c60b1dc852be5b848',5,1.79831599208201766012e+09,'[{"event":"step.completed","step":1,"claim":1,"started_at":1798315992.0689821,"position":1,"usage":[100,10]},{"event":"tool_call.awaiting_approval","call_id":"call_06638f11e6e92e617b6a445bd75c","attempt":0},{"event":"job.requires_action"}]');
INSERT INTO "toolq_events" VALUES('job_06638f11e71e678abcd36d48c97d',1,1.79831599210100769991e+09,'[{"event":"job.queued"}]');
INSERT INTO "toolq_events" VALUES('job_06638f11e71e678abcd36d48c97d',2,1.79831599211199140552e+09,'[{"event":"job.in_progress"}]');
INSERT INTO "toolq_events" VALUES('job_06638f11e71e678abcd36d48c97d',5,1.79831599212200927734e+09,'[{"event":"step.completed","step":1,"claim":1,"started_at":1798315992.1119914,"position":1,"usage":[100,10]},{"event":"tool_call.awaiting_approval","call_id":"call_06638f11e783c5241f7c73f1596f","attempt":0},{"event":"job.requires_action"}]');
INSERT INTO "toolq_events" VALUES('job_06638f11e7a197fdee8d0c8aa13a',1,1.79831599213299298282e+09,'[{"event":"job.queued"}]');
INSERT INTO "toolq_events" VALUES('job_06638f11e7a197fdee8d0c8aa13a',2,1.79831599213798189163e+09,'[{"event":"job.in_progress"}]');
INSERT INTO "toolq_events" VALUES('job_06638f11e7a197fdee8d0c8aa13a',5,1.7983159921589837075e+09,'[{"event":"step.completed","step":1,"claim":1,"started_at":1798315992.137982,"position":1,"usage":[100,10]},{"event":"tool_call.awaiting_approval","call_id":"call_06638f11e81620c0b4ec7b8a9a69","attempt":0},{"event":"job.requires_action"}]');
INSERT INTO "toolq_events" VALUES('job_06638f11e842e13a9396401e3563',1,1.79831599217399072643e+09,'[{"event":"job.queued"}]');
INSERT INTO "toolq_events" VALUES('job_06638f11e842e13a9396401e3563',2,1.79831599218400859825e+09,'[{"event":"job.in_progress"}]');
INSERT INTO "toolq_events" VALUES('job_06638f11e842e13a9396401e3563',6,1.79831599219298076631e+09,'[{"event":"step.completed","step":1,"claim":1,"started_at":1798315992.1840086,"position":1,"usage":[100,10]},{"event":"tool_call.awaiting_result","call_id":"call_06638f11e89a04a08620a3afa98c","attempt":0},{"event":"tool_call.queued","call_id":"call_06638f11e89a29385a6d50b9ac94","attempt":0},{"event":"job.requires_action"}]');
INSERT INTO "toolq_events" VALUES('job_06638f11e8b9c446fbd34a12713f',1,1.79831599220199298862e+09,'[{"event":"job.queued"}]');
INSERT INTO "toolq_events" VALUES('job_06638f11e8b9c446fbd34a12713f',2,1.7983159922069816589e+09,'[{"event":"job.in_progress"}]');
INSERT INTO "toolq_events" VALUES('job_06638f11e8b9c446fbd34a12713f',4,1.79831599221599388116e+09,'[{"event":"step.completed","step":1,"claim":1,"started_at":1798315992.2069817,"position":1,"usage":[100,10]},{"event":"tool_call.queued","call_id":"call_06638f11e8f51c1d59933bf88c7c","attempt":0}]');
INSERT INTO "toolq_events" VALUES('job_06638f11e8b9c446fbd34a12713f',5,1.79831599223598980908e+09,'[{"event":"tool_call.in_progress","call_id":"call_06638f11e8f51c1d59933bf88c7c","attempt":1}]');
INSERT INTO "toolq_events" VALUES('job_06638f11e842e13a9396401e3563',7,1.79831599224500203134e+09,'[{"event":"tool_call.in_progress","call_id":"call_06638f11e89a29385a6d50b9ac94","attempt":1}]');
INSERT INTO "toolq_events" VALUES('job_06638f11e842e13a9396401e3563',8,1.79831599224898529051e+09,'[{"event":"tool_call.completed","call_id":"call_06638f11e89a29385a6d50b9ac94","attempt":1}]');
INSERT INTO "toolq_events" VALUES('job_06638f11e8b9c446fbd34a12713f',6,1798315992.362,'[{"event":"tool_call.failed","call_id":"call_06638f11e8f51c1d59933bf88c7c","attempt":1,"error":{"code":"outcome_unknown","message":"The tool''s process ended before it had a result. It may or may not have taken effect. Do not repeat it: a person has to check."}}]');
INSERT INTO "toolq_events" VALUES('job_06638f11e8b9c446fbd34a12713f',8,1798315992.38099,'[{"event":"step.completed","step":2,"claim":2,"started_at":1798315992.3749952,"position":3,"usage":[100,10]},{"event":"job.completed","error":null,"step":3,"started_at":null}]');
INSERT INTO "toolq_events" VALUES('job_06638f11e68c60b1dc852be5b848',7,1.79831599239201402658e+09,'[{"event":"tool_call.cancelled","call_id":"call_06638f11e6e92e617b6a445bd75c","attempt":0,"error":{"code":"cancelled","message":"The job was cancelled. The call was not run."}},{"event":"job.cancelled","error":null,"step":2,"started_at":null}]');
INSERT INTO "toolq_events" VALUES('job_06638f11e71e678abcd36d48c97d',7,1.79831599246101379394e+09,'[{"event":"tool_call.failed","call_id":"call_06638f11e783c5241f7c73f1596f","attempt":0,"error":{"code":"rejected","message":"A person rejected this call: Too late."}},{"event":"job.in_progress"}]');
INSERT INTO "toolq_events" VALUES('job_06638f11e71e678abcd36d48c97d',9,1.79831599248298120504e+09,'[{"event":"step.completed","step":2,"claim":2,"started_at":1798315992.4709916,"position":3,"usage":[100,10]},{"event":"job.completed","error":null,"step":3,"started_at":null}]');
INSERT INTO "toolq_events" VALUES('job_06638f11ed7d00f10b1794bc61fc',1,1.79831599251701831822e+09,'[{"event":"job.queued"}]');
INSERT INTO "toolq_events" VALUES('job_06638f11edc2740a89d1e4c2b49f',1,1.79831599253399658207e+09,'[{"event":"job.queued"}]');
INSERT INTO "toolq_events" VALUES('job_06638f11edc2740a89d1e4c2b49f',2,1.79831599253999137874e+09,'[{"event":"job.in_progress"}]');
INSERT INTO "toolq_events" VALUES('job_06638f11edc2740a89d1e4c2b49f',4,1.79831599254900360105e+09,'[{"event":"step.completed","step":1,"claim":1,"started_at":1798315992.5399914,"position":1,"usage":[100,10]},{"event":"job.completed","error":null,"step":2,"started_at":null}]');
INSERT INTO "toolq_events" VALUES('job_06638f11ee5ee27524003660e853',1,1.7983159925739884376e+09,'[{"event":"job.queued"}]');
INSERT INTO "toolq_events" VALUES('job_06638f11ee5ee27524003660e853',2,1.79831599258098888396e+09,'[{"event":"job.in_progress"}]');
INSERT INTO "toolq_events" VALUES('job_06638f11ee5ee27524003660e853',4,1.79831599258698368072e+09,'[{"event":"step.completed","step":1,"claim":1,"started_at":1798315992.580989,"position":1,"usage":[100,10]},{"event":"tool_call.queued","call_id":"call_06638f11ee9c94fbd836ee54baed","attempt":0}]');
INSERT INTO "toolq_events" VALUES('job_06638f11ee5ee27524003660e853',5,1.79831599260798549655e+09,'[{"event":"tool_call.in_progress","call_id":"call_06638f11ee9c94fbd836ee54baed","attempt":1}]');
INSERT INTO "toolq_events" VALUES('job_06638f11ee5ee27524003660e853',6,1.79831599261200881004e+09,'[{"event":"tool_call.completed","call_id":"call_06638f11ee9c94fbd836ee54baed","attempt":1}]');
INSERT INTO "toolq_events" VALUES('job_06638f11ee5ee27524003660e853',9,1.79831599264801740645e+09,'[{"event":"step.completed","step":2,"claim":2,"started_at":1798315992.641017,"position":3,"usage":[100,10]},{"event":"tool_call.awaiting_result","call_id":"call_06638f11ef8c1863655d9e3bcf91","attempt":0},{"event":"job.requires_action"}]');
INSERT INTO "toolq_events" VALUES('job_06638f11f4a052db7bf5a4ed834d',1,1.79831599298999905579e+09,'[{"event":"job.queued"}]');
INSERT INTO "toolq_events" VALUES('job_06638f11f4a052db7bf5a4ed834d',2,1.7983159930009827614e+09,'[{"event":"job.in_progress"}]');
INSERT INTO "toolq_events" VALUES('job_06638f11f4a052db7bf5a4ed834d',4,1.79831599301100063326e+09,'[{"event":"step.completed","step":1,"claim":1,"started_at":1798315993.0009828,"position":1,"usage":[100,10]},{"event":"tool_call.queued","call_id":"call_06638f11f5161ce3d752a3672172","attempt":0}]');
INSERT INTO "toolq_events" VALUES('job_06638f11f4a052db7bf5a4ed834d',5,1.79831599305300426482e+09,'[{"event":"tool_call.in_progress","call_id":"call_06638f11f5161ce3d752a3672172","attempt":1}]');
INSERT INTO "toolq_events" VALUES('job_06638f11f6562a12da5837a96837',1,1.7983159930970191955e+09,'[{"event":"job.queued"}]');
INSERT INTO "toolq_events" VALUES('job_06638f11f6562a12da5837a96837',2,1.7983159930989906788e+09,'[{"event":"job.in_progress"}]');
INSERT INTO "toolq_events" VALUES('job_06638f11f6562a12da5837a96837',4,1.79831599310699701312e+09,'[{"event":"step.completed","step":1,"claim":1,"started_at":1798315993.0989907,"position":1,"usage":[100,10]},{"event":"tool_call.queued","call_id":"call_06638f11f68e0d06c8750db88d18","attempt":0}]');
INSERT INTO "toolq_events" VALUES('job_06638f11f6562a12da5837a96837',5,1.7983159931310162544e+09,'[{"event":"tool_call.in_progress","call_id":"call_06638f11f68e0d06c8750db88d18","attempt":1}]');
INSERT INTO "toolq_events" VALUES('job_06638f11f7034f7dd285b98da890',1,1.79831599314199972157e+09,'[{"event":"job.queued"}]');
INSERT INTO "toolq_events" VALUES('job_06638f11f7034f7dd285b98da890',2,1.79831599314501738547e+09,'[{"event":"job.in_progress"}]');
INSERT INTO "toolq_events" VALUES('job_06638f11f7034f7dd285b98da890',4,1.79831599315901851654e+09,'[{"event":"step.completed","step":1,"claim":1,"started_at":1798315993.1450174,"position":1,"usage":[100,10]},{"event":"tool_call.queued","call_id":"call_06638f11f7587eac11f7704d7c9a","attempt":0}]');
INSERT INTO "toolq_events" VALUES('job_06638f1238a85c7ce59877d2974b',1,1.79831599744799137119e+09,'[{"event":"job.queued"}]');
CREATE TABLE toolq_facts (
	id TEXT NOT NULL, 
	at DOUBLE NOT NULL, 
	items TEXT NOT NULL, 
	PRIMARY KEY (id)
);
INSERT INTO "toolq_facts" VALUES('fact_06638f11df40d860bae602336719',1.79831599157998847961e+09,'[["request","completed",0.161978,100,10],["refusal","work","invalid_arguments"],["call","(other)","unknown_tool",false]]');
INSERT INTO "toolq_facts" VALUES('fact_06638f11e1b6526e5e4a74d71842',1.79831599174100160596e+09,'[["attempt","acme","echo","completed",0.028002,0.133011,false],["call","echo","completed",false]]');
INSERT INTO "toolq_facts" VALUES('fact_06638f11e2708ab0c243052d8e7f',1.79831599178899979593e+09,'[["request","completed",0.031986,100,10],["job","completed",0.382014]]');
INSERT INTO "toolq_facts" VALUES('fact_06638f11e370901f131bae5259af',1.79831599183900952337e+09,'[["request","completed",0.016013,100,10]]');
INSERT INTO "toolq_facts" VALUES('fact_06638f11e4083df6422a2801b061',1.79831599189300251001e+09,'[["attempt","acme","ship","completed",0.01199,0.042003,false],["call","ship","completed",false]]');
INSERT INTO "toolq_facts" VALUES('fact_06638f11e4ebd85b44c0b8a1ef1d',1.7983159919510185718e+09,'[["attempt","acme","look_up","completed",0.015007,0.097002,false],["call","look_up","completed",false]]');
INSERT INTO "toolq_facts" VALUES('fact_06638f11e53cd892a214fc3e70c0',1798315991.97198,'[["request","completed",0.009978,100,10],["job","completed",0.160973]]');
INSERT INTO "toolq_facts" VALUES('fact_06638f11e5d57d616e41c32b8dbf',1.7983159920110061169e+09,'[["request","completed",0.009012,100,10],["job","completed",0.017019]]');
INSERT INTO "toolq_facts" VALUES('fact_06638f11e65fa7505aa08e5fcd88',1.79831599204701471327e+09,'[["request","model_error",0.008006,0,0],["job","model_error",0.022007]]');
INSERT INTO "toolq_facts" VALUES('fact_06638f11e6e9b69a4e6b8c3e73c9',1.79831599208201766012e+09,'[["request","completed",0.013036,100,10]]');
INSERT INTO "toolq_facts" VALUES('fact_06638f11e7844468b7a40f89b313',1.79831599212200927734e+09,'[["request","completed",0.010018,100,10]]');
INSERT INTO "toolq_facts" VALUES('fact_06638f11e816b92a55d1291d0f1d',1.7983159921589837075e+09,'[["request","completed",0.021002,100,10]]');
INSERT INTO "toolq_facts" VALUES('fact_06638f11e89aba6412ae5ca733fa',1.79831599219298076631e+09,'[["request","completed",0.008972,100,10]]');
INSERT INTO "toolq_facts" VALUES('fact_06638f11e8f83b3d7339218e2504',1.79831599221599388116e+09,'[["request","completed",0.009012,100,10]]');
INSERT INTO "toolq_facts" VALUES('fact_06638f11e9770b860b6f787ab46c',1.79831599224898529051e+09,'[["attempt","acme","work","completed",0.003983,0.052021,false],["call","work","completed",false]]');
INSERT INTO "toolq_facts" VALUES('fact_06638f11eb31dedbdec3649adb36',1798315992.362,'[["attempt","acme","charge","worker_lost",0.12601,0.019996,false],["call","charge","outcome_unknown",false]]');
INSERT INTO "toolq_facts" VALUES('fact_06638f11eb79eb9380dc6bcdb884',1798315992.38099,'[["request","completed",0.005995,100,10],["job","completed",0.178997]]');
INSERT INTO "toolq_facts" VALUES('fact_06638f11ebfcb4e8151b1c8d7c18',1.79831599239201402658e+09,'[["call","refund","cancelled",false],["job","cancelled",0.328021]]');
INSERT INTO "toolq_facts" VALUES('fact_06638f11ecb2bd0bd96382447213',1.79831599246101379394e+09,'[["call","refund","rejected",false]]');
INSERT INTO "toolq_facts" VALUES('fact_06638f11ed087fc31cb52cdad386',1.79831599248298120504e+09,'[["request","completed",0.01199,100,10],["job","completed",0.381974]]');
INSERT INTO "toolq_facts" VALUES('fact_06638f11ee0af0eaf097ff43352d',1.79831599254900360105e+09,'[["request","completed",0.009012,100,10],["job","completed",0.015007]]');
INSERT INTO "toolq_facts" VALUES('fact_06638f11ee9d2c315dc69be1cfee',1.79831599258698368072e+09,'[["request","completed",0.005995,100,10]]');
INSERT INTO "toolq_facts" VALUES('fact_06638f11eefeca50bd853bc6c1f6',1.79831599261200881004e+09,'[["attempt","acme","work","completed",0.004023,0.021002,false],["call","work","completed",false]]');
INSERT INTO "toolq_facts" VALUES('fact_06638f11ef8c81f5c6a784d404f0',1.79831599264801740645e+09,'[["request","completed",0.007,100,10]]');
INSERT INTO "toolq_facts" VALUES('fact_06638f11f516a84c7f7864aa85ac',1.79831599301100063326e+09,'[["request","completed",0.010018,100,10]]');
INSERT INTO "toolq_facts" VALUES('fact_06638f11f691f959df5bcbba9c8e',1.79831599310699701312e+09,'[["request","completed",0.008006,100,10]]');
INSERT INTO "toolq_facts" VALUES('fact_06638f11f758f507767c16f03533',1.79831599315901851654e+09,'[["request","completed",0.014001,100,10]]');
CREATE TABLE toolq_jobs (
	id TEXT NOT NULL, 
	tenant TEXT NOT NULL, 
	conversation_key TEXT NOT NULL, 
	turn INTEGER NOT NULL, 
	status TEXT NOT NULL, 
	blocked_by TEXT, 
	ready_at DOUBLE, 
	owner TEXT, 
	claim INTEGER NOT NULL, 
	claimed_at DOUBLE, 
	model_failures INTEGER NOT NULL, 
	deadline DOUBLE, 
	time_left DOUBLE, 
	steps INTEGER NOT NULL, 
	call_count INTEGER NOT NULL, 
	open_calls INTEGER NOT NULL, 
	awaiting_calls INTEGER NOT NULL, 
	unanswered BOOLEAN NOT NULL, 
	message_count INTEGER NOT NULL, 
	event_count INTEGER NOT NULL, 
	watched BOOLEAN NOT NULL, 
	webhooks BOOLEAN NOT NULL, 
	action_timeout DOUBLE NOT NULL, 
	user TEXT, 
	traceparent TEXT, 
	error TEXT, 
	created_at DOUBLE NOT NULL, 
	retried_at DOUBLE, 
	finished_at DOUBLE, 
	input_tokens BIGINT NOT NULL, 
	output_tokens BIGINT NOT NULL, 
	model_error TEXT, 
	turn_start INTEGER NOT NULL, 
	repairs INTEGER NOT NULL, 
	streaks TEXT, 
	conversation_id TEXT NOT NULL, 
	model TEXT NOT NULL, 
	spent TEXT, 
	settings TEXT NOT NULL, 
	metadata TEXT NOT NULL, 
	preview TEXT NOT NULL, 
	input TEXT, 
	output TEXT, 
	parsed TEXT, 
	truncated BOOLEAN NOT NULL, 
	idempotency_key TEXT, 
	request_hash TEXT, 
	PRIMARY KEY (id), 
	CONSTRAINT toolq_jobs_end CHECK ((status IN ('completed', 'failed', 'cancelled')) = (finished_at IS NOT NULL)), 
	CONSTRAINT toolq_jobs_status CHECK (status IN ('queued', 'in_progress', 'requires_action', 'completed', 'failed', 'cancelled'))
);
INSERT INTO "toolq_jobs" VALUES('job_06638f11dc86d66c289243fd8564','acme','cv_06638f11dc9346c11de67eda15c9',1,'completed',NULL,NULL,NULL,2,1.79831599175701427459e+09,0,NULL,NULL,2,3,0,0,0,6,10,0,1,1000000000.0,NULL,NULL,NULL,1.79831599140698623656e+09,NULL,1.79831599178899979593e+09,200,20,NULL,0,0,NULL,'"\u00e9 \u65e5\u672c \ud83d\ude42"','"scripted"',NULL,'{"instructions":"Be brief.","model_params":{},"stream":false,"timeout":1000000000.0,"max_steps":25,"max_tool_calls":200,"max_repeats":3,"tools":["charge","echo","look_up","refund","ship","work"]}','{"a":[1,null]}','"odd text"',NULL,'"[\"{\\\"text\\\": \\\"nul \\\\u0000, \\u00e9, \\u65e5\\u672c, \\ud83d\\ude42, ''quoted'', \\\\\\\\, 100%\\\\nand a line\\\"}\", \"{\\\"error\\\": \\\"invalid_arguments\\\", \\\"message\\\": \\\"order: must be of type string, not 7\\\"}\", \"{\\\"error\\\": \\\"unknown_tool\\\", \\\"message\\\": \\\"There is no tool ''nonsense''. The tools are: charge, echo, look_up, refund, ship, work.\\\"}\"]"',NULL,0,NULL,NULL);
INSERT INTO "toolq_jobs" VALUES('job_06638f11e2baebf6a69fd79efaa6','acme','cv_06638f11e2c601a9565d19feabb8',1,'completed',NULL,NULL,NULL,2,1.79831599196200227737e+09,0,NULL,NULL,2,2,0,0,0,5,11,0,1,1000000000.0,'"ada"',NULL,NULL,1.79831599181100726132e+09,NULL,1798315991.97198,200,20,NULL,0,0,NULL,'"conv_06638f11e2c570ec03a5f8968a6c"','"scripted"',NULL,'{"model_params":{},"stream":false,"timeout":1000000000.0,"max_steps":25,"max_tool_calls":200,"max_repeats":3,"tools":["charge","echo","look_up","refund","ship","work"]}','{}','"hold and cache"',NULL,'"[\"shipped is done\", \"cached is done\"]"',NULL,0,NULL,NULL);
INSERT INTO "toolq_jobs" VALUES('job_06638f11e56da8625efa98ccf8a1','acme','cv_06638f11e57cf59037ae67ca9af8',1,'completed',NULL,NULL,NULL,1,1.7983159920019938946e+09,0,NULL,NULL,1,0,0,0,0,2,4,0,1,1000000000.0,NULL,NULL,NULL,1.79831599199398756028e+09,NULL,1.7983159920110061169e+09,100,10,NULL,0,0,NULL,'"conv_06638f11e57c5ac31882b9a20e45"','"scripted"',NULL,'{"model_params":{},"output_schema":{"type":"object"},"stream":false,"timeout":1000000000.0,"max_steps":25,"max_tool_calls":200,"max_repeats":3,"tools":["charge","echo","look_up","refund","ship","work"]}','{}','"structured"',NULL,'"{\"n\": 1}"','{"n":1}',0,NULL,NULL);
INSERT INTO "toolq_jobs" VALUES('job_06638f11e5feee19db57193f45da','acme','cv_06638f11e6039715177121828751',1,'failed',NULL,NULL,NULL,1,1.79831599203900837895e+09,0,NULL,NULL,0,0,0,0,0,1,3,1,1,1000000000.0,NULL,NULL,'{"code":"model_error","message":"The model server answered 400: A scripted 400."}',1.79831599202500724788e+09,NULL,1.79831599204701471327e+09,0,0,NULL,0,0,NULL,'"conv_06638f11e603294245130ec61832"','"scripted"',NULL,'{"model_params":{},"stream":false,"timeout":1000000000.0,"max_steps":25,"max_tool_calls":200,"max_repeats":3,"tools":["charge","echo","look_up","refund","ship","work"]}','{}','"failed"',NULL,NULL,NULL,0,NULL,NULL);
INSERT INTO "toolq_jobs" VALUES('job_06638f11e68c60b1dc852be5b848','acme','cv_06638f11e69eec1edb1c5b37654d',1,'cancelled',NULL,NULL,NULL,1,1.79831599206898212436e+09,0,NULL,NULL,1,1,0,0,0,3,7,1,1,1000000000.0,NULL,NULL,NULL,1.79831599206399321555e+09,NULL,1.79831599239201402658e+09,100,10,NULL,0,0,NULL,'"conv_06638f11e69e72adfc43317e922b"','"scripted"',NULL,'{"model_params":{},"stream":false,"timeout":1000000000.0,"max_steps":25,"max_tool_calls":200,"max_repeats":3,"tools":["charge","echo","look_up","refund","ship","work"]}','{}','"cancelled"',NULL,NULL,NULL,0,NULL,NULL);
INSERT INTO "toolq_jobs" VALUES('job_06638f11e71e678abcd36d48c97d','acme','cv_06638f11e722d46f8d022dcb2e97',1,'completed',NULL,NULL,NULL,2,1.79831599247099161147e+09,0,NULL,NULL,2,1,0,0,0,4,9,0,1,1000000000.0,NULL,NULL,NULL,1.79831599210100769991e+09,NULL,1.79831599248298120504e+09,200,20,NULL,0,0,NULL,'"conv_06638f11e7225377ebe71b4c4383"','"scripted"',NULL,'{"model_params":{},"stream":false,"timeout":1000000000.0,"max_steps":25,"max_tool_calls":200,"max_repeats":3,"tools":["charge","echo","look_up","refund","ship","work"]}','{}','"rejected"',NULL,'"[\"{\\\"error\\\": \\\"rejected\\\", \\\"message\\\": \\\"A person rejected this call: Too late.\\\"}\"]"',NULL,0,NULL,NULL);
INSERT INTO "toolq_jobs" VALUES('job_06638f11e7a197fdee8d0c8aa13a','acme','cv_06638f11e7aca4cda309629ab95f',1,'requires_action',NULL,NULL,NULL,1,1.79831599213798189163e+09,0,NULL,999999999.974009,1,1,1,1,1,2,5,0,1,1000000000.0,NULL,NULL,NULL,1.79831599213299298282e+09,NULL,NULL,100,10,NULL,0,0,NULL,'"desk"','"scripted"',NULL,'{"model_params":{},"stream":false,"timeout":1000000000.0,"max_steps":25,"max_tool_calls":200,"max_repeats":3,"tools":["charge","echo","look_up","refund","ship","work"]}','{}','"approval"',NULL,NULL,NULL,0,NULL,NULL);
INSERT INTO "toolq_jobs" VALUES('job_06638f11e842e13a9396401e3563','acme','cv_06638f11e84b687db0f3a2d30f72',1,'requires_action',NULL,NULL,NULL,1,1.79831599218400859825e+09,0,NULL,999999999.98101,1,2,1,1,1,2,8,0,1,1000000000.0,NULL,NULL,NULL,1.79831599217399072643e+09,NULL,NULL,100,10,NULL,0,0,NULL,'"conv_06638f11e84443d4fb7998a53dbf"','"scripted"',NULL,'{"model_params":{},"stream":false,"timeout":1000000000.0,"max_steps":25,"max_tool_calls":200,"max_repeats":3,"tools":["work"],"client_tools":[{"name":"locate"}]}','{}','"client''s call"',NULL,NULL,NULL,0,NULL,NULL);
INSERT INTO "toolq_jobs" VALUES('job_06638f11e8b9c446fbd34a12713f','acme','cv_06638f11e8be20bf521453fb1cac',1,'completed',NULL,NULL,NULL,2,1.79831599237499523157e+09,0,NULL,NULL,2,1,0,0,0,4,8,0,1,1000000000.0,NULL,NULL,NULL,1.79831599220199298862e+09,NULL,1798315992.38099,200,20,NULL,0,0,NULL,'"conv_06638f11e8bdb552b07798472e46"','"scripted"',NULL,'{"model_params":{},"stream":false,"timeout":1000000000.0,"max_steps":25,"max_tool_calls":200,"max_repeats":3,"tools":["charge","echo","look_up","refund","ship","work"]}','{}','"unknown outcome"',NULL,'"[\"{\\\"error\\\": \\\"outcome_unknown\\\", \\\"message\\\": \\\"The tool''s process ended before it had a result. It may or may not have taken effect. Do not repeat it: a person has to check.\\\"}\"]"',NULL,0,NULL,NULL);
INSERT INTO "toolq_jobs" VALUES('job_06638f11ed7d00f10b1794bc61fc','acme','cv_06638f11e7aca4cda309629ab95f',2,'queued','job_06638f11e7a197fdee8d0c8aa13a',NULL,NULL,0,NULL,0,NULL,1000000000.0,0,0,0,0,0,0,1,0,1,1000000000.0,NULL,NULL,NULL,1.79831599251701831822e+09,NULL,NULL,0,0,NULL,0,0,NULL,'"desk"','"scripted"',NULL,'{"model_params":{},"stream":false,"timeout":1000000000.0,"max_steps":25,"max_tool_calls":200,"max_repeats":3,"tools":["charge","echo","look_up","refund","ship","work"]}','{}','"queued turn"','[{"role":"user","content":"queued turn"}]',NULL,NULL,0,NULL,NULL);
INSERT INTO "toolq_jobs" VALUES('job_06638f11edc2740a89d1e4c2b49f','acme','cv_06638f11edc6db1618d9bc7d92be',1,'completed',NULL,NULL,NULL,1,1.79831599253999137874e+09,0,NULL,NULL,1,0,0,0,0,2,4,0,1,604800.0,NULL,NULL,NULL,1.79831599253399658207e+09,NULL,1.79831599254900360105e+09,100,10,NULL,0,0,NULL,'"conv_06638f11edc6618cfa7d5e1459d0"','"scripted"',NULL,'{"model_params":{},"stream":false,"timeout":3600,"max_steps":25,"max_tool_calls":200,"max_repeats":3,"tools":["charge","echo","look_up","refund","ship","work"]}','{}','"idempotent"',NULL,'"once"',NULL,0,'067e7d577a7508c62ee1b6846fa9c5ba14d55081','bbf25664c0ca280b7d9007a825c3d9ce70ea045c');
INSERT INTO "toolq_jobs" VALUES('job_06638f11ee5ee27524003660e853','acme','cv_06638f11ee6a316c0fadc0a0d409',1,'requires_action',NULL,NULL,NULL,2,1.79831599264101696009e+09,0,NULL,3.59992597103118896475e+03,2,2,1,1,1,4,9,0,1,604800.0,NULL,NULL,NULL,1.7983159925739884376e+09,NULL,NULL,200,20,NULL,0,0,'{"ecc17fb659bf26f14170b5f3a382396c9c709915":["764e5044b15b5da2",1]}','"conv_06638f11ee69a5d2e631d905eb08"','"m"',NULL,'{"model_params":{},"stream":false,"timeout":3600,"max_steps":25,"max_tool_calls":200,"max_repeats":3,"protocol":"tools","first_step":0,"tools":["charge","echo","look_up","refund","ship","work"],"client_tools":[{"name":"locate"}]}','{}','"completion"',NULL,NULL,NULL,0,NULL,NULL);
INSERT INTO "toolq_jobs" VALUES('job_06638f11f4a052db7bf5a4ed834d','acme','cv_06638f11f4b587fef0a1eacc0d9c',1,'in_progress',NULL,NULL,NULL,1,1.7983159930009827614e+09,0,2.79831599298999881739e+09,NULL,1,1,1,0,1,2,5,0,1,1000000000.0,NULL,NULL,NULL,1.79831599298999905579e+09,NULL,NULL,100,10,NULL,0,0,NULL,'"conv_06638f11f4ae173ce906f33922b1"','"scripted"',NULL,'{"model_params":{},"stream":false,"timeout":1000000000.0,"max_steps":25,"max_tool_calls":200,"max_repeats":3,"tools":["charge","echo","look_up","refund","ship","work"]}','{}','"running call"',NULL,NULL,NULL,0,NULL,NULL);
INSERT INTO "toolq_jobs" VALUES('job_06638f11f6562a12da5837a96837','acme','cv_06638f11f65f58d2b33210b5291f',1,'in_progress',NULL,NULL,NULL,1,1.7983159930989906788e+09,0,2.79831599309701919563e+09,NULL,1,1,1,0,1,2,5,0,1,1000000000.0,NULL,NULL,NULL,1.7983159930970191955e+09,NULL,NULL,100,10,NULL,0,0,NULL,'"conv_06638f11f65ee8ad66491e04a7bf"','"scripted"',NULL,'{"model_params":{},"stream":false,"timeout":1000000000.0,"max_steps":25,"max_tool_calls":200,"max_repeats":3,"tools":["charge","echo","look_up","refund","ship","work"]}','{}','"running charge"',NULL,NULL,NULL,0,NULL,NULL);
INSERT INTO "toolq_jobs" VALUES('job_06638f11f7034f7dd285b98da890','acme','cv_06638f11f712cf2df0245ff4c80c',1,'in_progress',NULL,NULL,NULL,1,1.79831599314501738547e+09,0,2.79831599314199972144e+09,NULL,1,1,1,0,1,2,4,0,1,1000000000.0,NULL,NULL,NULL,1.79831599314199972157e+09,NULL,NULL,100,10,NULL,0,0,NULL,'"conv_06638f11f707e325cf4b0bb8c98c"','"scripted"',NULL,'{"model_params":{},"stream":false,"timeout":1000000000.0,"max_steps":25,"max_tool_calls":200,"max_repeats":3,"tools":["charge","echo","look_up","refund","ship","work"]}','{}','"queued call"',NULL,NULL,NULL,0,NULL,NULL);
INSERT INTO "toolq_jobs" VALUES('job_06638f1238a85c7ce59877d2974b','acme','cv_06638f1238b8365754854f0c2649',1,'queued',NULL,1.79831599744799137119e+09,NULL,0,NULL,0,2.79831599744799137106e+09,NULL,0,0,0,0,0,1,1,0,1,1000000000.0,NULL,NULL,NULL,1.79831599744799137119e+09,NULL,NULL,0,0,NULL,0,0,NULL,'"conv_06638f1238b77d99e9d7b57019a7"','"scripted"',NULL,'{"model_params":{},"stream":false,"timeout":1000000000.0,"max_steps":25,"max_tool_calls":200,"max_repeats":3,"tools":["charge","echo","look_up","refund","ship","work"]}','{}','"queued job"',NULL,NULL,NULL,0,NULL,NULL);
CREATE TABLE toolq_limits (
	name TEXT NOT NULL, 
	PRIMARY KEY (name)
);
CREATE TABLE toolq_messages (
	conversation_key TEXT NOT NULL, 
	position INTEGER NOT NULL, 
	job_id TEXT NOT NULL, 
	message TEXT NOT NULL, 
	raw TEXT, 
	PRIMARY KEY (conversation_key, position)
);
INSERT INTO "toolq_messages" VALUES('cv_06638f11dc9346c11de67eda15c9',0,'job_06638f11dc86d66c289243fd8564','{"role":"user","content":"odd text"}',NULL);
INSERT INTO "toolq_messages" VALUES('cv_06638f11dc9346c11de67eda15c9',1,'job_06638f11dc86d66c289243fd8564','{"role":"assistant","content":null,"tool_calls":[{"id":"call_ccb08ee0c18f70f4bcee98ac","type":"function","function":{"name":"echo","arguments":"{\"text\": \"nul \\u0000, \\u00e9, \\u65e5\\u672c, \\ud83d\\ude42, ''quoted'', \\\\, 100%\\nand a line\"}"}},{"id":"call_37bdc72379849041a95a3328","type":"function","function":{"name":"work","arguments":"{\"order\": 7}"}},{"id":"call_c1db0b369a3352545f165cf4","type":"function","function":{"name":"nonsense","arguments":"{}"}}]}',NULL);
INSERT INTO "toolq_messages" VALUES('cv_06638f11dc9346c11de67eda15c9',2,'job_06638f11dc86d66c289243fd8564','{"role":"tool","tool_call_id":"call_ccb08ee0c18f70f4bcee98ac","content":"{\"text\": \"nul \\u0000, \u00e9, \u65e5\u672c, \ud83d\ude42, ''quoted'', \\\\, 100%\\nand a line\"}"}',NULL);
INSERT INTO "toolq_messages" VALUES('cv_06638f11dc9346c11de67eda15c9',3,'job_06638f11dc86d66c289243fd8564','{"role":"tool","tool_call_id":"call_37bdc72379849041a95a3328","content":"{\"error\": \"invalid_arguments\", \"message\": \"order: must be of type string, not 7\"}"}',NULL);
INSERT INTO "toolq_messages" VALUES('cv_06638f11dc9346c11de67eda15c9',4,'job_06638f11dc86d66c289243fd8564','{"role":"tool","tool_call_id":"call_c1db0b369a3352545f165cf4","content":"{\"error\": \"unknown_tool\", \"message\": \"There is no tool ''nonsense''. The tools are: charge, echo, look_up, refund, ship, work.\"}"}',NULL);
INSERT INTO "toolq_messages" VALUES('cv_06638f11dc9346c11de67eda15c9',5,'job_06638f11dc86d66c289243fd8564','{"role":"assistant","content":"[\"{\\\"text\\\": \\\"nul \\\\u0000, \\u00e9, \\u65e5\\u672c, \\ud83d\\ude42, ''quoted'', \\\\\\\\, 100%\\\\nand a line\\\"}\", \"{\\\"error\\\": \\\"invalid_arguments\\\", \\\"message\\\": \\\"order: must be of type string, not 7\\\"}\", \"{\\\"error\\\": \\\"unknown_tool\\\", \\\"message\\\": \\\"There is no tool ''nonsense''. The tools are: charge, echo, look_up, refund, ship, work.\\\"}\"]"}',NULL);
INSERT INTO "toolq_messages" VALUES('cv_06638f11e2c601a9565d19feabb8',0,'job_06638f11e2baebf6a69fd79efaa6','{"role":"user","content":"hold and cache"}',NULL);
INSERT INTO "toolq_messages" VALUES('cv_06638f11e2c601a9565d19feabb8',1,'job_06638f11e2baebf6a69fd79efaa6','{"role":"assistant","content":null,"tool_calls":[{"id":"call_5a83960ae9470cf521ee8a7d","type":"function","function":{"name":"ship","arguments":"{\"order\": \"shipped\"}"}},{"id":"call_6458cce28cabd72afc7cd822","type":"function","function":{"name":"look_up","arguments":"{\"order\": \"cached\"}"}}]}',NULL);
INSERT INTO "toolq_messages" VALUES('cv_06638f11e2c601a9565d19feabb8',2,'job_06638f11e2baebf6a69fd79efaa6','{"role":"tool","tool_call_id":"call_5a83960ae9470cf521ee8a7d","content":"shipped is done"}',NULL);
INSERT INTO "toolq_messages" VALUES('cv_06638f11e2c601a9565d19feabb8',3,'job_06638f11e2baebf6a69fd79efaa6','{"role":"tool","tool_call_id":"call_6458cce28cabd72afc7cd822","content":"cached is done"}',NULL);
INSERT INTO "toolq_messages" VALUES('cv_06638f11e2c601a9565d19feabb8',4,'job_06638f11e2baebf6a69fd79efaa6','{"role":"assistant","content":"[\"shipped is done\", \"cached is done\"]"}',NULL);
INSERT INTO "toolq_messages" VALUES('cv_06638f11e57cf59037ae67ca9af8',0,'job_06638f11e56da8625efa98ccf8a1','{"role":"user","content":"structured"}',NULL);
INSERT INTO "toolq_messages" VALUES('cv_06638f11e57cf59037ae67ca9af8',1,'job_06638f11e56da8625efa98ccf8a1','{"role":"assistant","content":"{\"n\": 1}"}',NULL);
INSERT INTO "toolq_messages" VALUES('cv_06638f11e6039715177121828751',0,'job_06638f11e5feee19db57193f45da','{"role":"user","content":"failed"}',NULL);
INSERT INTO "toolq_messages" VALUES('cv_06638f11e69eec1edb1c5b37654d',0,'job_06638f11e68c60b1dc852be5b848','{"role":"user","content":"cancelled"}',NULL);
INSERT INTO "toolq_messages" VALUES('cv_06638f11e69eec1edb1c5b37654d',1,'job_06638f11e68c60b1dc852be5b848','{"role":"assistant","content":null,"tool_calls":[{"id":"call_491431dd0a456db40392e534","type":"function","function":{"name":"refund","arguments":"{\"order\": \"cancelled\"}"}}]}',NULL);
INSERT INTO "toolq_messages" VALUES('cv_06638f11e722d46f8d022dcb2e97',0,'job_06638f11e71e678abcd36d48c97d','{"role":"user","content":"rejected"}',NULL);
INSERT INTO "toolq_messages" VALUES('cv_06638f11e722d46f8d022dcb2e97',1,'job_06638f11e71e678abcd36d48c97d','{"role":"assistant","content":null,"tool_calls":[{"id":"call_81e39100bc6b4d201d9f2ed7","type":"function","function":{"name":"refund","arguments":"{\"order\": \"rejected\"}"}}]}',NULL);
INSERT INTO "toolq_messages" VALUES('cv_06638f11e7aca4cda309629ab95f',0,'job_06638f11e7a197fdee8d0c8aa13a','{"role":"user","content":"approval"}',NULL);
INSERT INTO "toolq_messages" VALUES('cv_06638f11e7aca4cda309629ab95f',1,'job_06638f11e7a197fdee8d0c8aa13a','{"role":"assistant","content":null,"tool_calls":[{"id":"call_8cda58d3c51f7b7e5423e74a","type":"function","function":{"name":"refund","arguments":"{\"order\": \"approved\"}"}}]}',NULL);
INSERT INTO "toolq_messages" VALUES('cv_06638f11e84b687db0f3a2d30f72',0,'job_06638f11e842e13a9396401e3563','{"role":"user","content":"client''s call"}',NULL);
INSERT INTO "toolq_messages" VALUES('cv_06638f11e84b687db0f3a2d30f72',1,'job_06638f11e842e13a9396401e3563','{"role":"assistant","content":null,"tool_calls":[{"id":"call_46e3b2736f08e7964345870a","type":"function","function":{"name":"locate","arguments":"{}"}},{"id":"call_d7793fb6a795bd5f5c0131e3","type":"function","function":{"name":"work","arguments":"{\"order\": \"beside\"}"}}]}',NULL);
INSERT INTO "toolq_messages" VALUES('cv_06638f11e8be20bf521453fb1cac',0,'job_06638f11e8b9c446fbd34a12713f','{"role":"user","content":"unknown outcome"}',NULL);
INSERT INTO "toolq_messages" VALUES('cv_06638f11e8be20bf521453fb1cac',1,'job_06638f11e8b9c446fbd34a12713f','{"role":"assistant","content":null,"tool_calls":[{"id":"call_28ac0ad0a1a72f7ce2c1b6fe","type":"function","function":{"name":"charge","arguments":"{\"order\": \"lost\"}"}}]}',NULL);
INSERT INTO "toolq_messages" VALUES('cv_06638f11e8be20bf521453fb1cac',2,'job_06638f11e8b9c446fbd34a12713f','{"role":"tool","tool_call_id":"call_28ac0ad0a1a72f7ce2c1b6fe","content":"{\"error\": \"outcome_unknown\", \"message\": \"The tool''s process ended before it had a result. It may or may not have taken effect. Do not repeat it: a person has to check.\"}"}',NULL);
INSERT INTO "toolq_messages" VALUES('cv_06638f11e8be20bf521453fb1cac',3,'job_06638f11e8b9c446fbd34a12713f','{"role":"assistant","content":"[\"{\\\"error\\\": \\\"outcome_unknown\\\", \\\"message\\\": \\\"The tool''s process ended before it had a result. It may or may not have taken effect. Do not repeat it: a person has to check.\\\"}\"]"}',NULL);
INSERT INTO "toolq_messages" VALUES('cv_06638f11e69eec1edb1c5b37654d',2,'job_06638f11e68c60b1dc852be5b848','{"role":"tool","tool_call_id":"call_491431dd0a456db40392e534","content":"{\"error\": \"cancelled\", \"message\": \"The job was cancelled. The call was not run.\"}"}',NULL);
INSERT INTO "toolq_messages" VALUES('cv_06638f11e722d46f8d022dcb2e97',2,'job_06638f11e71e678abcd36d48c97d','{"role":"tool","tool_call_id":"call_81e39100bc6b4d201d9f2ed7","content":"{\"error\": \"rejected\", \"message\": \"A person rejected this call: Too late.\"}"}',NULL);
INSERT INTO "toolq_messages" VALUES('cv_06638f11e722d46f8d022dcb2e97',3,'job_06638f11e71e678abcd36d48c97d','{"role":"assistant","content":"[\"{\\\"error\\\": \\\"rejected\\\", \\\"message\\\": \\\"A person rejected this call: Too late.\\\"}\"]"}',NULL);
INSERT INTO "toolq_messages" VALUES('cv_06638f11edc6db1618d9bc7d92be',0,'job_06638f11edc2740a89d1e4c2b49f','{"role":"user","content":"idempotent"}',NULL);
INSERT INTO "toolq_messages" VALUES('cv_06638f11edc6db1618d9bc7d92be',1,'job_06638f11edc2740a89d1e4c2b49f','{"role":"assistant","content":"once"}',NULL);
INSERT INTO "toolq_messages" VALUES('cv_06638f11ee6a316c0fadc0a0d409',0,'job_06638f11ee5ee27524003660e853','{"role":"user","content":"completion"}',NULL);
INSERT INTO "toolq_messages" VALUES('cv_06638f11ee6a316c0fadc0a0d409',1,'job_06638f11ee5ee27524003660e853','{"role":"assistant","content":null,"tool_calls":[{"id":"call_798c394c0a9d19a7ed0742f0","type":"function","function":{"name":"work","arguments":"{\"order\": \"hidden\"}"}}]}',NULL);
INSERT INTO "toolq_messages" VALUES('cv_06638f11ee6a316c0fadc0a0d409',2,'job_06638f11ee5ee27524003660e853','{"role":"tool","tool_call_id":"call_798c394c0a9d19a7ed0742f0","content":"hidden is done"}',NULL);
INSERT INTO "toolq_messages" VALUES('cv_06638f11ee6a316c0fadc0a0d409',3,'job_06638f11ee5ee27524003660e853','{"role":"assistant","content":null,"tool_calls":[{"id":"call_dd6db85662d66fa1b9a70b6a","type":"function","function":{"name":"locate","arguments":"{}"}}]}',NULL);
INSERT INTO "toolq_messages" VALUES('cv_06638f11f4b587fef0a1eacc0d9c',0,'job_06638f11f4a052db7bf5a4ed834d','{"role":"user","content":"running call"}',NULL);
INSERT INTO "toolq_messages" VALUES('cv_06638f11f4b587fef0a1eacc0d9c',1,'job_06638f11f4a052db7bf5a4ed834d','{"role":"assistant","content":null,"tool_calls":[{"id":"call_ddcb01961ccd541c713fc0f8","type":"function","function":{"name":"work","arguments":"{\"order\": \"running\"}"}}]}',NULL);
INSERT INTO "toolq_messages" VALUES('cv_06638f11f65f58d2b33210b5291f',0,'job_06638f11f6562a12da5837a96837','{"role":"user","content":"running charge"}',NULL);
INSERT INTO "toolq_messages" VALUES('cv_06638f11f65f58d2b33210b5291f',1,'job_06638f11f6562a12da5837a96837','{"role":"assistant","content":null,"tool_calls":[{"id":"call_24ad4904357e2465faff4622","type":"function","function":{"name":"charge","arguments":"{\"order\": \"charging\"}"}}]}',NULL);
INSERT INTO "toolq_messages" VALUES('cv_06638f11f712cf2df0245ff4c80c',0,'job_06638f11f7034f7dd285b98da890','{"role":"user","content":"queued call"}',NULL);
INSERT INTO "toolq_messages" VALUES('cv_06638f11f712cf2df0245ff4c80c',1,'job_06638f11f7034f7dd285b98da890','{"role":"assistant","content":null,"tool_calls":[{"id":"call_fb71054d515b7f90e6b8c346","type":"function","function":{"name":"work","arguments":"{\"order\": \"queued\"}"}}]}',NULL);
INSERT INTO "toolq_messages" VALUES('cv_06638f1238b8365754854f0c2649',0,'job_06638f1238a85c7ce59877d2974b','{"role":"user","content":"queued job"}',NULL);
CREATE TABLE toolq_processes (
	id TEXT NOT NULL, 
	role TEXT NOT NULL, 
	tools TEXT NOT NULL, 
	lease DOUBLE NOT NULL, 
	seen_at DOUBLE NOT NULL, 
	steady_since DOUBLE NOT NULL, 
	PRIMARY KEY (id)
);
INSERT INTO "toolq_processes" VALUES('vm-22299-52406a','worker','{"charge":"52732f075ffb5e58f4b53d39a0df1b947fb5e6f7","echo":"37e12e92c7570d7184603b9769136c8c72107e68","look_up":"eb83668f5dffcae220ed91497e88184740b7be03","refund":"8f0e739d582f7967a36d1793fdb84f40fd7c165c","ship":"4ae5b04923bf6115076b3390bf60339b682e3c81","work":"527ab916abf71822dc94965e91ba34d651c51673"}',3.0,1.79831599714700722698e+09,1.79831598630799961097e+09);
INSERT INTO "toolq_processes" VALUES('vm-22409-b42b50','api','{}',3.0,1.7983159975019841194e+09,1.7983159971190049648e+09);
CREATE TABLE toolq_starts (
	id TEXT NOT NULL, 
	name TEXT NOT NULL, 
	expires_at DOUBLE NOT NULL, 
	PRIMARY KEY (id)
);
CREATE TABLE toolq_tool_minutes (
	tenant TEXT NOT NULL, 
	at DOUBLE NOT NULL, 
	tool TEXT NOT NULL, 
	attempts INTEGER NOT NULL, 
	errors INTEGER NOT NULL, 
	seconds DOUBLE NOT NULL, 
	longest DOUBLE NOT NULL, 
	PRIMARY KEY (tenant, at, tool)
);
CREATE TABLE toolq_tools (
	name TEXT NOT NULL, 
	digest TEXT NOT NULL, 
	description TEXT NOT NULL, 
	parameters TEXT NOT NULL, 
	options TEXT NOT NULL, 
	first_seen_at DOUBLE NOT NULL, 
	last_seen_at DOUBLE NOT NULL, 
	PRIMARY KEY (name, digest)
);
INSERT INTO "toolq_tools" VALUES('charge','52732f075ffb5e58f4b53d39a0df1b947fb5e6f7','"Act on an order."','{"additionalProperties":false,"properties":{"order":{"type":"string"}},"required":["order"],"type":"object"}','{"at_most_once":true,"once_per":["order"]}',1.79831598629098081583e+09,1.79831598629098081583e+09);
INSERT INTO "toolq_tools" VALUES('echo','37e12e92c7570d7184603b9769136c8c72107e68','"Give the text back."','{"additionalProperties":false,"properties":{"text":{"type":"string"}},"required":["text"],"type":"object"}','{}',1.79831598629098081583e+09,1.79831598629098081583e+09);
INSERT INTO "toolq_tools" VALUES('look_up','eb83668f5dffcae220ed91497e88184740b7be03','"Act on an order."','{"additionalProperties":false,"properties":{"order":{"type":"string"}},"required":["order"],"type":"object"}','{"cache_ttl":1000000000}',1.79831598629098081583e+09,1.79831598629098081583e+09);
INSERT INTO "toolq_tools" VALUES('refund','8f0e739d582f7967a36d1793fdb84f40fd7c165c','"Act on an order."','{"additionalProperties":false,"properties":{"order":{"type":"string"}},"required":["order"],"type":"object"}','{"approval":true}',1.79831598629098081583e+09,1.79831598629098081583e+09);
INSERT INTO "toolq_tools" VALUES('ship','4ae5b04923bf6115076b3390bf60339b682e3c81','"Act on an order."','{"additionalProperties":false,"properties":{"order":{"type":"string"}},"required":["order"],"type":"object"}','{"once_per":["order"]}',1.79831598629098081583e+09,1.79831598629098081583e+09);
INSERT INTO "toolq_tools" VALUES('work','527ab916abf71822dc94965e91ba34d651c51673','"Act on an order."','{"additionalProperties":false,"properties":{"order":{"type":"string"}},"required":["order"],"type":"object"}','{"backoff":0.05}',1.79831598629098081583e+09,1.79831598629098081583e+09);
CREATE TABLE toolq_totals (
	metric TEXT NOT NULL, 
	tool TEXT NOT NULL, 
	label TEXT NOT NULL, 
	value DOUBLE NOT NULL, 
	PRIMARY KEY (metric, tool, label)
);
CREATE TABLE toolq_version (
	version_num VARCHAR(32) NOT NULL, 
	CONSTRAINT toolq_version_pkc PRIMARY KEY (version_num)
);
INSERT INTO "toolq_version" VALUES('0001');
CREATE TABLE toolq_webhooks (
	id TEXT NOT NULL, 
	job_id TEXT NOT NULL, 
	event TEXT NOT NULL, 
	created_at DOUBLE NOT NULL, 
	due_at DOUBLE NOT NULL, 
	tries INTEGER NOT NULL, 
	PRIMARY KEY (id)
);
INSERT INTO "toolq_webhooks" VALUES('msg_06638f11e27046c9a238d51cbd8c','job_06638f11dc86d66c289243fd8564','{"event":"job.completed","error":null,"step":3,"started_at":null}',1.79831599178899979593e+09,1.79831599962662029264e+09,3);
INSERT INTO "toolq_webhooks" VALUES('msg_06638f11e53c97803232ee9dcd5e','job_06638f11e2baebf6a69fd79efaa6','{"event":"job.completed","error":null,"step":3,"started_at":null}',1798315991.97198,1.7983159995736010075e+09,3);
INSERT INTO "toolq_webhooks" VALUES('msg_06638f11e5d542a7512c73c3795e','job_06638f11e56da8625efa98ccf8a1','{"event":"job.completed","error":null,"step":2,"started_at":null}',1.7983159920110061169e+09,1.79831599988256168364e+09,3);
INSERT INTO "toolq_webhooks" VALUES('msg_06638f11e65f3f876849cfa0688f','job_06638f11e5feee19db57193f45da','{"event":"job.failed","error":{"code":"model_error","message":"The model server answered 400: A scripted 400."},"step":1,"started_at":1798315992.0390084}',1.79831599204701471327e+09,1.79831599949447488787e+09,3);
INSERT INTO "toolq_webhooks" VALUES('msg_06638f11e6e99630a9a80bf37168','job_06638f11e68c60b1dc852be5b848','{"event":"job.requires_action"}',1.79831599208201766012e+09,1.79831599959386944772e+09,3);
INSERT INTO "toolq_webhooks" VALUES('msg_06638f11e784276e20787d871d01','job_06638f11e71e678abcd36d48c97d','{"event":"job.requires_action"}',1.79831599212200927734e+09,1.79831599953010320665e+09,3);
INSERT INTO "toolq_webhooks" VALUES('msg_06638f11e816990bf05ad8255777','job_06638f11e7a197fdee8d0c8aa13a','{"event":"job.requires_action"}',1.7983159921589837075e+09,1.79831599948975801462e+09,3);
INSERT INTO "toolq_webhooks" VALUES('msg_06638f11e89a9d2f495ee897a472','job_06638f11e842e13a9396401e3563','{"event":"job.requires_action"}',1.79831599219298076631e+09,1.79831599956133961681e+09,3);
INSERT INTO "toolq_webhooks" VALUES('msg_06638f11eb7993dd0515742348ae','job_06638f11e8b9c446fbd34a12713f','{"event":"job.completed","error":null,"step":3,"started_at":null}',1798315992.38099,1.79831599987766242026e+09,3);
INSERT INTO "toolq_webhooks" VALUES('msg_06638f11ebfc6a09143bd382ae3b','job_06638f11e68c60b1dc852be5b848','{"event":"job.cancelled","error":null,"step":2,"started_at":null}',1.79831599239201402658e+09,1.79831599961782383914e+09,3);
INSERT INTO "toolq_webhooks" VALUES('msg_06638f11ed08465d283a2a3167ed','job_06638f11e71e678abcd36d48c97d','{"event":"job.completed","error":null,"step":3,"started_at":null}',1.79831599248298120504e+09,1.79831599952779889106e+09,3);
INSERT INTO "toolq_webhooks" VALUES('msg_06638f11ee0aaff506c55b1d0f8d','job_06638f11edc2740a89d1e4c2b49f','{"event":"job.completed","error":null,"step":2,"started_at":null}',1.79831599254900360105e+09,1.79831599989693212511e+09,3);
INSERT INTO "toolq_webhooks" VALUES('msg_06638f11ef8c64c3f146994e35ce','job_06638f11ee5ee27524003660e853','{"event":"job.requires_action"}',1.79831599264801740645e+09,1.79831599856462287902e+09,2);
CREATE INDEX toolq_cache_expiring ON toolq_cache (expires_at);
CREATE INDEX toolq_calls_by_job ON toolq_calls (job_id, step, position);
CREATE INDEX toolq_calls_by_name ON toolq_calls (tenant, name, job_id);
CREATE INDEX toolq_calls_by_status ON toolq_calls (status, tenant, id);
CREATE INDEX toolq_calls_by_tenant ON toolq_calls (tenant, id);
CREATE INDEX toolq_calls_due ON toolq_calls (due_at) WHERE due_at IS NOT NULL;
CREATE INDEX toolq_calls_resolvable ON toolq_calls (tenant, id) WHERE resolvable = true;
CREATE INDEX toolq_calls_running ON toolq_calls (worker) WHERE worker IS NOT NULL;
CREATE INDEX toolq_calls_waiting_for ON toolq_calls (waits_for, name, id) WHERE waits_for IS NOT NULL;
CREATE UNIQUE INDEX toolq_conversations_by_lookup ON toolq_conversations (lookup);
CREATE INDEX toolq_effects_expiring ON toolq_effects (expires_at) WHERE expires_at IS NOT NULL;
CREATE INDEX toolq_jobs_by_conversation ON toolq_jobs (conversation_key, turn);
CREATE INDEX toolq_jobs_by_deadline ON toolq_jobs (deadline) WHERE deadline IS NOT NULL;
CREATE INDEX toolq_jobs_by_status ON toolq_jobs (status, tenant, id);
CREATE INDEX toolq_jobs_by_tenant ON toolq_jobs (tenant, id);
CREATE INDEX toolq_jobs_claimed ON toolq_jobs (owner) WHERE owner IS NOT NULL;
CREATE UNIQUE INDEX toolq_jobs_idempotent ON toolq_jobs (idempotency_key) WHERE idempotency_key IS NOT NULL;
CREATE INDEX toolq_jobs_ready ON toolq_jobs ((tenant || ''), id) WHERE ready_at IS NOT NULL;
CREATE INDEX toolq_starts_by_tool ON toolq_starts (name, expires_at);
CREATE INDEX toolq_tool_minutes_by_age ON toolq_tool_minutes (at);
CREATE INDEX toolq_webhooks_by_job ON toolq_webhooks (job_id);
CREATE INDEX toolq_webhooks_due ON toolq_webhooks (due_at);
COMMIT;
