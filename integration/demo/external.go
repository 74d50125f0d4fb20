package main

func init() {
	laterParts = append(laterParts, func(t *tour) part {
		return part{"MySQL gets external tables, with partitions and an overwrite that loses nothing", []func() error{
			t.mysql("loader", "CREATE EXTERNAL TABLE shop.visits (uid int) PARTITIONED BY (day date) STORED AS PARQUET LOCATION 's3://test/exports/visits/'"),
			t.mysql("loader", "INSERT INTO shop.visits SELECT 1, '2031-01-01' UNION ALL SELECT 2, '2031-01-02'"),
			t.mysql("loader", "INSERT OVERWRITE shop.visits PARTITION (day='2031-01-02') SELECT uid * 10 FROM shop.visits"),
			t.mysql("loader", "SELECT * FROM shop.visits ORDER BY day, uid"),
		}}
	}, func(t *tour) part {
		return part{"A loader script written for Vertica runs on ClickHouse", []func() error{
			t.loader("SELECT S3EXPORT(* USING PARAMETERS url='s3://test/exports/orders.txt') OVER () FROM orders"),
			t.loader("COPY orders SOURCE S3(bucket='s3://test/exports/orders.*.txt')"),
			t.refused("loader", "COPY orders FROM 's3://test/in/orders.csv'"),
			t.loader("SHOW JOBS LIMIT 2"),
		}}
	})
}
