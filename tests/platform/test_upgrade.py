from tests.support import earliest
from tests.support.platform import Platform


def test_a_data_folder_of_the_earliest_schema_is_migrated_whole(tmp_path):
    platform = Platform(tmp_path, DATABASE_URL="", CODEMODE_EGRESS_ALLOW="127.0.0.1/32")
    earliest.unpack(platform.data)
    earliest.assert_whole(platform)
