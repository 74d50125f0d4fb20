package rewrite

import (
	"slices"
	"strings"
)

// A signature says where a function, engine or destination takes a secret. The
// one table serves both to supply keys and to mask those that users write.
type signature struct {
	// function and engine are how ClickHouse spells the name in each role, if it has that role.
	function, engine string
	// store marks the S3 family, whose arguments start with a URL and a pair of keys.
	store bool
	// lake marks the members that take the folder of a table format, and name its files themselves.
	lake bool
	// shift is 1 where a cluster's name comes first.
	shift int
	// Outside the S3 family, the arguments from secret up to end hold secrets.
	secret, end int
}

// signatures is keyed by name in lower case.
var signatures = func() map[string]signature {
	table := map[string]signature{}
	for _, s := range []signature{
		{function: "s3", engine: "S3"}, {function: "oss", engine: "OSS"}, {function: "gcs", engine: "GCS"},
		{function: "cosn", engine: "COSN"}, {engine: "S3Queue"},
		{function: "iceberg", engine: "Iceberg", lake: true}, {function: "icebergS3", engine: "IcebergS3", lake: true},
		{function: "deltaLake", engine: "DeltaLake", lake: true}, {function: "deltaLakeS3", engine: "DeltaLakeS3", lake: true},
		{function: "paimon", engine: "Paimon", lake: true}, {function: "paimonS3", engine: "PaimonS3", lake: true},
		{function: "hudi", engine: "Hudi", lake: true},
	} {
		s.store = true
		table[strings.ToLower(s.engine)] = s
		if s.lake || s.function == "s3" {
			table[strings.ToLower(s.function)+"cluster"] = signature{function: s.function + "Cluster", store: true, lake: s.lake, shift: 1}
		}
	}
	const rest = 1 << 20
	for names, at := range map[string][2]int{
		// A database takes no table's name, so its password comes one place sooner than a table's.
		"mysql postgresql materializedpostgresql materializedmysql remote remotesecure": {3, 5},
		"mongodb": {4, 5}, "redis": {2, 5}, "externaldistributed maxcompute maxcomputeraw": {5, 6},
		"azureblobstorage azurequeue icebergazure deltalakeazure paimonazure":                  {4, 5},
		"azureblobstoragecluster icebergazurecluster deltalakeazurecluster paimonazurecluster": {5, 6},
		"jdbc odbc": {0, 1}, "ytsaurus datalakecatalog": {2, 3}, "arrowflight": {3, 4}, "hmac": {2, rest},
		"encrypt decrypt trydecrypt aes_encrypt_mysql aes_decrypt_mysql aes_encrypt aes_decrypt": {1, rest},
		"headers header extra_credentials credentials password":                                  {0, rest},
	} {
		for name := range strings.FieldsSeq(names) {
			table[name] = signature{secret: at[0], end: at[1]}
		}
	}
	return table
}()

// The names of the S3 family's arguments after the keys, in order.
var (
	functionOptions = []string{"format", "structure", "compression_method", "partition_strategy", "partition_columns_in_data_file"}
	engineOptions   = []string{"format", "compression_method", "partition_strategy", "partition_columns_in_data_file"}
)

// commonFormats are known without asking the backend. They are in lower case.
var commonFormats = map[string]bool{
	"auto": true, "csv": true, "csvwithnames": true, "tsv": true, "tsvwithnames": true, "tabseparated": true,
	"tabseparatedwithnames": true, "json": true, "jsoneachrow": true, "parquet": true, "orc": true, "avro": true,
	"arrow": true, "native": true, "values": true, "rowbinary": true, "lineasstring": true, "rawblob": true,
}

// isFormat decides, as the backend will, whether a word names a format.
func (r *Request) isFormat(word string) (bool, error) {
	if commonFormats[strings.ToLower(word)] {
		return true, nil
	}
	formats, err := r.column(Formats, "")
	return slices.ContainsFunc(formats, func(format string) bool { return strings.EqualFold(format, word) }), err
}
